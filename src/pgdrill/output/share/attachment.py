"""One archive from which somebody else can repeat a run: its scripts, SQL and patches, and a command."""

import io
import os
import re
import shlex
import tarfile
import textwrap
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from pgdrill.runs.schema import BuildInfo, KeptFile, Manifest
from pgdrill.system.paths import PATCHES, SCENARIOS

SCRIPT = "repeat.sh"

_FILES = PurePosixPath("files")

Contents = Mapping[KeptFile, bytes]
"""Of the files that may be attached."""


@dataclass
class Attachment:
    files: dict[str, bytes] = field(default_factory=dict)
    """By their paths in the archive's one folder."""
    folder: PurePosixPath = field(default_factory=PurePosixPath)
    """The one in which `command` is run."""
    command: list[str] = field(default_factory=list)

    def command_text(self) -> str:
        """Broken between words alone, so that it can be pasted."""
        words = [shlex.quote(word).replace(" ", "\0") for word in self.command]
        lines = textwrap.wrap(" ".join(words), 68, break_long_words=False, break_on_hyphens=False)
        return " \\\n    ".join(lines).replace("\0", " ")

    def archive(self, name: str) -> bytes:
        script = (
            "#!/bin/sh\n# Repeats the run in summary.txt. Any arguments go to `pgdrill collect`; give paths in full.\n"
            f'out=$PWD/results/repeat-$$\ncd "$(dirname "$0")"/{shlex.quote(str(self.folder))} || exit\n'
            f'exec {self.command_text()} \\\n    --out "$out" "$@"\n'
        )
        packed = io.BytesIO()
        with tarfile.open(fileobj=packed, mode="w:gz") as archive:
            folder = tarfile.TarInfo(os.path.normpath(f"{name}/{self.folder}"))
            folder.type, folder.mode = tarfile.DIRTYPE, 0o755
            archive.addfile(folder)
            for path, content in {SCRIPT: script.encode(), **self.files}.items():
                entry = tarfile.TarInfo(f"{name}/{path}")
                entry.size, entry.mode = len(content), 0o755 if path.endswith(".sh") else 0o644
                archive.addfile(entry, io.BytesIO(content))
        return packed.getvalue()


def attachment(manifest: Manifest, contents: Contents) -> Attachment:
    """A run that kept no files gives its own command line, which names them where they were."""
    made = Attachment()
    if not manifest.options:
        made.command = ["pgdrill", "collect", *manifest.command[2:]]
        return made
    scenarios = _add_scenarios(made, manifest, contents)
    releases = [build.origin for build in manifest.builds if build.origin.startswith("release:")]
    gits = any(build.origin.startswith("git:") for build in manifest.builds)
    source = releases[0] if releases and not gits else ""
    builds = [f"--build={_add_build(made, contents, build, source)}" for build in manifest.builds]
    chosen = [*builds, *[f"--source={source}"] * bool(source), *manifest.options, f"--seed={manifest.seed}"]
    made.command = ["pgdrill", "collect", *scenarios, *chosen]
    return made


def _add_scenarios(made: Attachment, manifest: Manifest, contents: Contents) -> list[str]:
    """The user's files keep their places towards each other, and towards the folder in which the run was started."""
    scenarios = [info for info in manifest.scenarios if info.files]
    used = {info.name: [info.files[0], *(file for file in info.files[1:] if file in contents)] for info in scenarios}
    shipped = [info for info in scenarios if all(_is_shipped(file, contents) for file in used[info.name])]
    files = [file for info in scenarios for file in used[info.name]]
    own = [
        file
        for info in scenarios
        if info not in shipped
        for file in used[info.name]
        if not file.name.startswith("$SQL/")
    ]
    for file in (file for file in files if file not in own and file in contents):
        made.files[f"shipped/{_safe(file.name)}"] = contents[file]
    if not own:
        return [info.name for info in scenarios]

    start = PurePosixPath(manifest.folder)
    started_above = start != start.parent and any(start in PurePosixPath(file.path).parents for file in own)
    folders = {_absolute(file.path).parent for file in own}
    root = os.path.commonpath([*folders, *[_absolute(start)] * started_above])
    made.folder = _FILES / _absolute(start if started_above else root).relative_to(root)

    def place(path: str | PurePosixPath) -> PurePosixPath:
        return _FILES / _absolute(path).relative_to(root)

    absolute = re.compile(f"(?<![\\w./])({'|'.join(re.escape(str(one)) for one in sorted(folders, reverse=True))})/")
    for file in (file for file in own if file in contents):
        text = contents[file].decode(errors="surrogateescape")
        text = absolute.sub(lambda match: f"{os.path.relpath(place(match[1]), made.folder)}/", text)
        made.files[str(place(file.path))] = text.encode(errors="surrogateescape")
    return [
        info.name if info in shipped else f"./{os.path.relpath(place(info.files[0].path), made.folder)}"
        for info in scenarios
    ]


def _add_build(made: Attachment, contents: Contents, build: BuildInfo, source: str) -> str:
    parts = ["stock" if build.origin == source else build.origin]
    for number, file in enumerate(build.files, 1):
        content, name = contents.get(file), _safe(file.name)
        if any(content == path.read_bytes() for path in (PATCHES / name).glob("*.patch")):
            parts.append(name)
            name += ".patch"
        else:
            taken = made.files.get(f"patches/{name}", content) != content
            name = f"{_safe(build.name)}-{number}-{name}" if taken else name
            parts.append(os.path.relpath(f"patches/{name}", made.folder))
        if content is not None:
            made.files[f"patches/{name}"] = content
    what = "+".join(parts[1:] if parts[0] == "stock" and parts[1:] else parts)
    return what if what == build.name else f"{build.name}={what}"


def _is_shipped(file: KeptFile, contents: Contents) -> bool:
    twin = SCENARIOS / ("sql" if file.name.startswith("$SQL/") else "") / _safe(file.name)
    return twin.is_file() and twin.read_bytes() == contents.get(file)


def _absolute(path: str | PurePosixPath) -> PurePosixPath:
    """With no `..`, whatever the run folder says: it may come from anyone."""
    return PurePosixPath(os.path.normpath(f"/{str(path).lstrip('/')}"))


def _safe(name: str) -> str:
    return re.sub(r"[^\w.-]|^\.|^$", "_", PurePosixPath(name).name)
