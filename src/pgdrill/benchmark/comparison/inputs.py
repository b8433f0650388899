"""Record what a run was made from: its scripts, the files that they name, and its patches."""

import glob
import hashlib
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from pgdrill.benchmark.loads.script import MOST_SCRIPT_BYTES, Scenario
from pgdrill.benchmark.loads.side import Side
from pgdrill.errors import PgdrillError
from pgdrill.postgres.builds.build import Build
from pgdrill.runs.changes import changed_patches, changed_scenario_files
from pgdrill.runs.names import file_stem
from pgdrill.runs.schema import KeptFile, Manifest, Notice
from pgdrill.runs.writer import RunWriter
from pgdrill.system.credentials import credential_in_script
from pgdrill.system.opened_files import OpenedFiles
from pgdrill.system.paths import SCENARIOS
from pgdrill.system.text import printable

_MOST_FILES = 50
_SCRIPTS = {".sql", ".pgbench", ".psql", ".sh", ".bash"}
_OWN_FOLDER = re.compile(r"""\$\(dirname\s+"?\$(?:0|\{BASH_SOURCE(?:\[0\])?\})"?\)|\$\{HERE\}|\$\{0%/\*\}""")
_WORD = re.compile(r"""(?:"[^"\n]*"|'[^'\n]*'|[^\s"';|&<>()=])+""")
_WRITTEN = re.compile(rf">>?\s*{_WORD.pattern}")
_VARIABLE = re.compile(r"\$\{[^}]*\}|\$\w+")


class Inputs:
    """Every file that a scenario names gets a digest. Only the script and the SQL that runs get a copy."""

    def __init__(self, writer: RunWriter, scenarios: Sequence[Scenario], builds: Iterable[Build]) -> None:
        self._writer = writer
        self._sql: dict[Path, list[Scenario]] = {}
        for scenario in scenarios:
            self._record(scenario, scenario.path, keep=True)
            for path in files_of(scenario)[1:]:
                file = self._record(scenario, path, keep=False)
                if file and not file.is_shell_script:
                    self._sql.setdefault(path, []).append(scenario)
        for build, info in zip(builds, writer.run.manifest.builds, strict=True):
            info.files = [
                _described(name, Path(name), text, self._save(file_stem("build", info.name, str(number), name), text))
                for number, (name, text) in enumerate(build.patches, 1)
            ]
        writer.save_manifest()
        self._opened = OpenedFiles(self._sql)

    def keep_measured(self, side: Side) -> None:
        """Only a running script tells which files its variables stand for."""
        scenario = side.workload.scenario
        homes = {scenario.path.parent, Path.cwd(), SCENARIOS / "sql"} - {Path("/")}  # elsewhere, the script made them
        for path in side.scripts:
            if not homes.isdisjoint(path.parents):
                self._record(scenario, path, keep=True)
        self.keep_opened()

    def keep_opened(self) -> None:
        for path in self._opened.take():
            for scenario in self._sql[path]:
                self._record(scenario, path, keep=True)

    def close(self) -> None:
        self._opened.close()

    def _record(self, scenario: Scenario, path: Path, *, keep: bool) -> KeptFile | None:
        """Returns the file's entry in the manifest, or None if it is too large or there are too many."""
        [files] = [info.files for info in self._writer.run.manifest.scenarios if info.name == scenario.name]
        name = _name(scenario, path)
        place = next((place for place, file in enumerate(files) if file.name == name), len(files))
        if place == len(files):
            if place >= _MOST_FILES or not _is_text(path):
                return None
            files.append(_described(name, path.absolute(), _content(path), copy=""))
        if keep and not (files[place].copy or files[place].suspicion) and _is_text(path):
            content = _content(path)
            if suspicion := credential_in_script(content.decode(errors="replace")):
                files[place] = replace(files[place], suspicion=suspicion)
            else:
                stem = file_stem(scenario.name, str(place), path.name) if place else file_stem(path.name)
                files[place] = replace(files[place], copy=self._save(stem, content))
        return files[place]

    def _save(self, stem: str, content: bytes) -> str:
        return self._writer.save(f"inputs/{stem}", content)


def files_of(scenario: Scenario) -> list[Path]:
    """The script, and the scripts and SQL that it names."""
    return [scenario.path, *_named_in(scenario, scenario.text, set())]


def refuse_changes(old: Manifest, new: Manifest, out: Path) -> None:
    """For `--resume`."""
    changed = [*_edited(old), *(name for build in new.builds for name in changed_patches(old, new, build.name))]
    changed += [f"{one.name}: {what}" for one in new.scenarios for what in changed_scenario_files(old, new, one.name)]
    if changed:
        raise PgdrillError(
            f"cannot resume {out}: {changed[0]} has changed since it began. {out / 'inputs'} has the old files"
        )


def edits_meanwhile(manifest: Manifest) -> Iterator[Notice]:
    if edited := _edited(manifest):
        yield Notice("inputs-changed", f"{', '.join(edited)} changed during the run, so its blocks may differ in load.")


def _edited(manifest: Manifest) -> list[str]:
    """The script itself is read once, and compared by its own digest."""
    files = (file for info in manifest.scenarios for file in info.files[1:])
    return [
        Path(file.path).name
        for file in files
        if Path(file.path).is_file() and hashlib.sha256(_content(Path(file.path))).hexdigest() != file.sha256
    ]


def _named_in(scenario: Scenario, text: str, seen: set[Path]) -> Iterator[Path]:
    """The scripts and SQL that a text names, and those that they name. A variable in a name may stand for anything."""
    text = _WRITTEN.sub("", _OWN_FOLDER.sub("$HERE", text.replace("${SQL}", "$SQL")))
    for word in _WORD.findall(re.sub(r"(?m)^\s*(#|--).*", "", text)):
        word = re.sub(r"^-f|@\d+$", "", re.sub(r"""(["'])(.*?)\1""", r"\2", word))
        start, _, rest = word.partition("/")
        known = {"$HERE": scenario.path.parent, "$SQL": SCENARIOS / "sql"}.get(start)
        if Path(word).suffix not in _SCRIPTS or (not known and "$" in word):
            continue
        pattern = "*".join(map(glob.escape, _VARIABLE.split(rest if known else word)))
        for folder in [known] if known else [Path.cwd(), scenario.path.parent]:
            for path in (folder / found for found in sorted(glob.glob(pattern, root_dir=folder))):  # noqa: PTH207
                if path not in seen and len(seen) < _MOST_FILES and _is_text(path):
                    seen.add(path)
                    yield path
                    yield from _named_in(scenario, path.read_text(errors="surrogateescape"), seen)


def _name(scenario: Scenario, path: Path) -> str:
    """One that does not change when the scenario's folder moves."""
    starts = {"$SQL/": SCENARIOS / "sql", "$HERE/": scenario.path.parent, "": Path.cwd()}
    for prefix, folder in starts.items():
        if folder in path.parents:
            return printable(prefix + os.path.normpath(path.relative_to(folder)))
    return printable(str(path))


def _is_text(path: Path) -> bool:
    return path.is_file() and path.stat().st_size <= MOST_SCRIPT_BYTES and os.access(path, os.R_OK)


def _content(path: Path) -> bytes:
    return path.read_text(encoding="utf-8-sig", errors="surrogateescape").encode(errors="surrogateescape")


def _described(name: str, path: Path, content: bytes, copy: str) -> KeptFile:
    return KeptFile(printable(name), printable(str(path)), hashlib.sha256(content).hexdigest(), copy)
