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

from pgdrill.postgres.shipped_patches import shipped_texts
from pgdrill.runs.schema import BuildInfo, KeptFile, Manifest
from pgdrill.system.invocation import own_command
from pgdrill.system.paths import SCENARIOS

SCRIPT = "repeat.sh"
_FILES = PurePosixPath("files")
_SCRIPT_HEAD = """\
#!/bin/sh
# Repeats the run in summary.txt. Any arguments are added to those below; give paths in full.
# Start it from a checkout of pgdrill, or from anywhere if pgdrill is installed.
# A folder like /tmp, in which anybody could have put an `analyze`, is never taken for a checkout.
if [ -x analyze ] && [ -d src/pgdrill ] && [ ! -k . ]; then
    pgdrill=$PWD/analyze
elif ! pgdrill=$(command -v pgdrill); then
    echo "pgdrill is not on PATH: start this script from a checkout of pgdrill" >&2
    exit 1
fi
out=$PWD/results/repeat-$$
"""

Contents = Mapping[KeptFile, bytes]  # the content of each file that may be attached


@dataclass
class Attachment:
    files: dict[str, bytes] = field(default_factory=dict)  # by path under the archive's top folder
    folder: PurePosixPath = field(default_factory=PurePosixPath)  # the folder in which `command` is run
    command: list[str] = field(default_factory=list)

    def command_text(self) -> str:
        return _shell_lines(own_command(self.command))

    def archive(self, name: str) -> bytes:
        script = (
            f'{_SCRIPT_HEAD}cd "$(dirname "$0")"/{shlex.quote(str(self.folder))} || exit\n'
            f'exec "$pgdrill" {_shell_lines(self.command[1:])} \\\n    --out "$out" "$@"\n'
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


def _shell_lines(command: list[str]) -> str:
    """Return a command, wrapped only between words so that it can be pasted."""
    words = [shlex.quote(word).replace(" ", "\0") for word in command]
    lines = textwrap.wrap(" ".join(words), 68, break_long_words=False, break_on_hyphens=False)
    return " \\\n    ".join(lines).replace("\0", " ")


def attachment(manifest: Manifest, contents: Contents) -> Attachment:
    """Gather the files and the command that repeat a run. A run that kept no files gives its original command."""
    attached = Attachment()
    if not manifest.options:
        attached.command = ["pgdrill", "collect", *manifest.command[2:]]
        return attached
    scenarios = _add_scenarios(attached, manifest, contents)
    releases = [build.origin for build in manifest.builds if build.origin.startswith("release:")]
    has_git_build = any(build.origin.startswith("git:") for build in manifest.builds)
    source = releases[0] if releases and not has_git_build else ""
    builds = [f"--build={_add_build(attached, contents, build, source)}" for build in manifest.builds]
    if source:
        builds.append(f"--source={source}")
    attached.command = ["pgdrill", "collect", *scenarios, *builds, *manifest.options, f"--seed={manifest.seed}"]
    return attached


def _add_scenarios(attached: Attachment, manifest: Manifest, contents: Contents) -> list[str]:
    """Attach the scenarios' files, and return the scenarios as the command names them.

    The user's files keep their paths relative to each other, and to the folder in which the run was started.
    """
    scenarios = [info for info in manifest.scenarios if info.files]
    used = {info.name: [info.files[0], *(file for file in info.files[1:] if file in contents)] for info in scenarios}
    shipped = [info for info in scenarios if all(_is_shipped(file, contents) for file in used[info.name])]
    files = [file for info in scenarios for file in used[info.name]]
    custom_files = [file for info in scenarios if info not in shipped for file in used[info.name]]
    user_files = [file for file in custom_files if not file.name.startswith("$SQL/")]
    for file in files:
        if file in contents and file not in user_files:
            attached.files[f"shipped/{_safe(file.name)}"] = contents[file]
    if not user_files:
        return [info.name for info in scenarios]

    start = PurePosixPath(manifest.folder)
    started_above = start != start.parent and any(start in PurePosixPath(file.path).parents for file in user_files)
    folders = {_absolute(file.path).parent for file in user_files}
    root = os.path.commonpath([*folders, _absolute(start)] if started_above else [*folders])
    attached.folder = _FILES / _absolute(start if started_above else root).relative_to(root)

    def archive_path(path: str | PurePosixPath) -> PurePosixPath:
        return _FILES / _absolute(path).relative_to(root)

    any_folder = "|".join(re.escape(str(folder)) for folder in sorted(folders, reverse=True))
    absolute = re.compile(rf"(?<![\w./])({any_folder})/")
    for file in user_files:
        if file not in contents:
            continue
        text = contents[file].decode(errors="surrogateescape")
        text = absolute.sub(lambda match: f"{os.path.relpath(archive_path(match[1]), attached.folder)}/", text)
        attached.files[str(archive_path(file.path))] = text.encode(errors="surrogateescape")
    return [
        info.name if info in shipped else f"./{os.path.relpath(archive_path(info.files[0].path), attached.folder)}"
        for info in scenarios
    ]


def _add_build(attached: Attachment, contents: Contents, build: BuildInfo, source: str) -> str:
    """Attach a build's patches, and return its spec for `--build`."""
    parts = ["stock" if build.origin == source else build.origin]
    for number, file in enumerate(build.files, 1):
        content, name = contents.get(file), _safe(file.name)
        if content in shipped_texts(name).values():
            parts.append(name)
            name += ".patch"
        else:
            taken = attached.files.get(f"patches/{name}", content) != content
            name = f"{_safe(build.name)}-{number}-{name}" if taken else name
            parts.append(os.path.relpath(f"patches/{name}", attached.folder))
        if content is not None:
            attached.files[f"patches/{name}"] = content
    spec = "+".join(parts).removeprefix("stock+")
    return spec if spec == build.name else f"{build.name}={spec}"


def _is_shipped(file: KeptFile, contents: Contents) -> bool:
    original = SCENARIOS / ("sql" if file.name.startswith("$SQL/") else "") / _safe(file.name)
    return original.is_file() and original.read_bytes() == contents.get(file)


def _absolute(path: str | PurePosixPath) -> PurePosixPath:
    """Return the path as absolute and without `..`, because the run folder may come from anyone."""
    return PurePosixPath(os.path.normpath(f"/{str(path).lstrip('/')}"))


def _safe(name: str) -> str:
    return re.sub(r"[^\w.-]|^\.|^$", "_", PurePosixPath(name).name)
