"""Decide what `share` may publish of a run. Anything that is not known to be harmless is left out or refused."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from msgspec.structs import replace

from pgdrill.errors import PgdrillError, UsageError
from pgdrill.runs.reader import Run
from pgdrill.runs.schema import KeptFile, Manifest
from pgdrill.system.credentials import HIDDEN, credential_in_patch, credential_in_script

_BOOLEAN = re.compile(r"on|off|true|false|yes|no|", re.IGNORECASE)
_NUMBER = re.compile(r"-?[\d.]+ ?(?:[kMGT]?B|[um]?s|min|h|d)?")
_SET_OPTION = re.compile(r"(?P<before>(?:--set=)?(?:[^=]*:)?\s*(?P<name>[\w.]+)\s*=)(?P<value>.*)", re.DOTALL)


@dataclass
class SharedFiles:
    contents: dict[KeptFile, bytes] = field(default_factory=dict)
    left_out: list[KeptFile] = field(default_factory=list)  # not shared, although needed to repeat the run


def choose_files(run: Run, attach: Sequence[Path], omit: Sequence[Path]) -> SharedFiles:
    """Choose the scenarios, the SQL that ran and the patches. The user vouches for the files in `attach`."""
    manifest, shared, suspects = run.manifest, SharedFiles(), []
    scripts = [info.files[0] for info in manifest.scenarios if info.files]
    patches = [file for build in manifest.builds for file in build.files]
    files = [*(file for info in manifest.scenarios for file in info.files), *patches]
    attached, omitted = _match_files(files, attach, "--attach"), _match_files(files, omit, "--omit")
    for file in dict.fromkeys(files):
        if file in omitted or (file.is_shell_script and file not in scripts and file not in attached):
            shared.left_out.append(file)
        elif file in attached:
            path = attached[file] if attached[file].is_file() or not file.copy else run.file(file.copy)
            shared.contents[file] = path.read_bytes()
        elif file.suspicion:
            suspects.append(f"{file.path}: {file.suspicion}")
        elif file.copy:
            content = shared.contents[file] = run.file(file.copy).read_bytes()
            scan = credential_in_patch if file in patches else credential_in_script
            if suspicion := scan(content.decode(errors="replace")):
                suspects.append(f"{file.path}: {suspicion}")
    if suspects:
        raise PgdrillError(
            "nothing is shared, because these files look as if they hold a credential:"
            + "".join(f"\n  {suspect}" for suspect in suspects)
            + "\nLeave a file out with --omit FILE. Or see that it holds none, and name it with --attach FILE."
        )
    return shared


def refuse_secret_labels(run: Run) -> None:
    """Refuse a run whose parameters look like credentials: they label the results, so they cannot be hidden."""
    for key, value in {item for cell in run.cells() for item in cell.params.items()}:
        if credential_in_script(f"{key}={value}"):
            raise PgdrillError(
                f"nothing is shared, because the parameter {key} looks like a credential and would label the results. "
                "Give it to the scenario as an environment variable, and measure again"
            )


def public_manifest(manifest: Manifest, shown: Sequence[str], files: SharedFiles) -> Manifest:
    """Hide each setting's value, unless it is a number, a boolean or an enum, or the setting is in `shown`."""
    shown = [name.lower() for name in shown]
    known = {*manifest.settings, *(name for build in manifest.builds for name in build.settings)}
    if unknown := [name for name in shown if name not in known]:
        listing = ", ".join(sorted(known)) or "nothing"
        raise UsageError(f"--show {unknown[0]}: the run did not set that. It set: {listing}")

    def public_value(name: str, value: str) -> str:
        return value if name in shown or _is_harmless(name, value, manifest) else HIDDEN

    def public_settings(settings: Mapping[str, str]) -> dict[str, str]:
        return {name: public_value(name, value) for name, value in settings.items()}

    def public_words(words: Sequence[str]) -> list[str]:
        public = []
        for previous, word in zip(["", *words], words, strict=False):
            match = _SET_OPTION.fullmatch(word)
            if match and (previous == "--set" or word.startswith("--set=")):
                word = match["before"] + public_value(match["name"].lower(), match["value"])
            public.append(word)
        return public

    return replace(
        manifest,
        command=public_words(manifest.command),
        options=public_words(manifest.options),
        settings=public_settings(manifest.settings),
        builds=[replace(build, settings=public_settings(build.settings)) for build in manifest.builds],
        # A description is the script's first comment, and so goes out only if the script does.
        scenarios=[
            replace(info, description="") if info.files and info.files[0] not in files.contents else info
            for info in manifest.scenarios
        ],
    )


def _is_harmless(name: str, value: str, manifest: Manifest) -> bool:
    """Go by the setting's type. If the run recorded none, go by the value, but trust no custom (dotted) setting."""
    if name in manifest.plain_settings or _BOOLEAN.fullmatch(value):
        return True
    return not manifest.plain_settings and "." not in name and bool(_NUMBER.fullmatch(value))


def _match_files(files: Sequence[KeptFile], paths: Sequence[Path], option: str) -> dict[KeptFile, Path]:
    """Map the run's files to the paths that name them, in full or else by file name alone."""
    matched: dict[KeptFile, Path] = {}
    for path in paths:
        exact = [file for file in files if Path(file.path).resolve() == path.resolve()]
        same_name = [file for file in files if PurePosixPath(file.path).name == path.name]
        if not exact and len({file.path for file in same_name}) != 1:
            listing = ", ".join(dict.fromkeys(file.path for file in files)) or "none"
            raise UsageError(f"{option} {path}: that is not one of the run's files. They are: {listing}")
        matched |= dict.fromkeys(exact or same_name, path)
    return matched
