"""What a host is sent: pgdrill itself, the files that the run names, and the arguments of its `collect`."""

import hashlib
import importlib.metadata
import io
import os
import re
import tarfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pgdrill
from pgdrill.benchmark.comparison.inputs import files_of
from pgdrill.benchmark.loads.script import Scenario
from pgdrill.errors import PgdrillError
from pgdrill.postgres.builds import cache
from pgdrill.postgres.builds.patches import Patch, shipped_names
from pgdrill.postgres.builds.provide import find_source
from pgdrill.postgres.builds.sources import Source
from pgdrill.postgres.builds.specs import Spec, parse_specs
from pgdrill.system import process
from pgdrill.system.paths import SCENARIOS

_PACKAGE = Path(pgdrill.__file__).parent
_SENT = Path("/pgdrill-sent")


def parse_host_specs(texts: Sequence[str]) -> list[Spec]:
    """A prefix is one on the hosts, and need not be here."""
    parts = [text.partition("=") for text in texts]
    prefixes = {name: what for name, _, what in parts if _is_prefix(what)}
    specs = parse_specs(
        [f"{name}=stock" if name in prefixes else text for text, (name, _, _) in zip(texts, parts, strict=True)]
    )
    return [
        Spec(spec.name, bindir=Path(prefixes[spec.name]).absolute()) if spec.name in prefixes else spec
        for spec in specs
    ]


def _is_prefix(what: str) -> bool:
    if what in ("", "stock", *shipped_names()):
        return False
    return Path(what).is_dir() or (what.startswith("/") and "+" not in what and not Path(what).exists())


@dataclass
class Job:
    scenarios: list[Scenario]
    params: dict[str, list[str]]
    specs: list[Spec]
    source: str | None
    options: list[str]
    """The rest of the command line, which names no file."""
    may_install: bool

    def prepare(self, scratch: Path) -> str:
        """Gather the files. Returns a digest of all that `--resume` must not change."""
        self._files: dict[Path, Path] = {}  # where each goes under the job's `files`, to where it is here
        self._scratch = scratch
        for scenario in self.scenarios:
            if scenario.path.parent != SCENARIOS:
                self._files |= {_normal(path): path for path in files_of(scenario)}
        digests = [cache.file_digest(path) for path in self._files.values()]
        self._builds, identities = self._build_arguments()
        names = [(scenario.name, scenario.info.sha256) for scenario in self.scenarios]
        return hashlib.sha256(cache.key(names, digests, identities, self.params, self.options).encode()).hexdigest()

    def pack(self, names: Sequence[str], seed: int, to: Path) -> None:
        """The part that runs these scenarios. Files keep their places towards the working directory."""
        chosen = [scenario for scenario in self.scenarios if scenario.name in names]
        words = [one.name if one.path.parent == SCENARIOS else _relative(one.path) for one in chosen]
        words += [
            f"--param={key}={','.join(its)}"
            for key, its in self.params.items()
            if any(one.takes(key) for one in chosen)
        ]
        words += [*self._builds, *self.options, f"--seed={seed}", *["--yes"] * self.may_install]
        needs = [need for need in importlib.metadata.requires("pgdrill") or [] if "extra ==" not in need]
        start = f"{Path.cwd()}/."
        texts = {"arguments": "".join(f"{word}\0" for word in words), "requirements.txt": "\n".join(needs)}
        texts |= {
            "start": start,
            f"files{Path.cwd() / '.here'}": "",
            **({"may-install": ""} if self.may_install else {}),
        }
        with tarfile.open(to, "w", dereference=True) as archive:
            archive.add(_PACKAGE, "code/pgdrill", filter=lambda entry: None if "__pycache__" in entry.name else entry)
            for there, here in self._files.items():
                archive.add(here, f"files{there}")
            for name, text in texts.items():
                entry, data = tarfile.TarInfo(name), os.fsencode(text)
                entry.size = len(data)
                archive.addfile(entry, io.BytesIO(data))

    def _build_arguments(self) -> tuple[list[str], list[object]]:
        """A host gets one source tree. A build of another commit becomes a patch to it."""
        local = self.source and not self.source.startswith("release:")
        sources = {
            spec.name: find_source(self.source, spec.git_ref, None)
            for spec in self.specs
            if spec.needs_compiler and not spec.release and (local or spec.git_ref)
        }
        words = [f"--source={self.source}"] if self.source and not local else []
        base = next(iter(sources.values()), None)
        if base:
            words = [f"--source={self._send_source(base)}"]
        for spec in self.specs:
            parts = [str(spec.bindir or (f"release:{spec.release}" if spec.release else "stock"))]
            if base and (own := sources.get(spec.name, base)).identity != base.identity:
                parts += self._send_changes(spec.name, own)
            parts += [self._send_patch(spec.name, number, patch) for number, patch in enumerate(spec.patches)]
            words.append(f"--build={spec.name}={'+'.join(parts)}")
        patches = [patch.identity for spec in self.specs for patch in spec.patches]
        return words, [
            [re.sub(r"(\.\./)+", "", word) for word in words],
            patches,
            [one.identity for one in sources.values()],
        ]

    def _send_source(self, source: Source) -> str:
        if source.tarball and self.source:
            return self._send(Path(self.source), Path(self.source).name)
        source.export(self._scratch / "a")
        same_each_time = ["--sort=name", "--mtime=@0", "--owner=0", "--group=0", "--numeric-owner"]
        process.run(["tar", *same_each_time, "-cf", "source.tar", "a"], cwd=self._scratch, timeout=1800)
        return self._send(self._scratch / "source.tar", f"{_plain(source.label)}.tar")

    def _send_changes(self, build: str, source: Source) -> list[str]:
        other, changes = self._scratch / f"b{len(self._files)}", self._scratch / f"{len(self._files)}.patch"
        source.export(other)
        script = 'diff --recursive --new-file --unified a "$0" >"$1"'
        status = process.run(["sh", "-c", script, other.name, changes], cwd=self._scratch, check=False, timeout=1800)
        if status.returncode > 1:
            raise PgdrillError(
                f"cannot compare the source of {build} with the first build's:\n{process.tail(status.stderr)}"
            )
        return [self._send(changes, f"{_plain(build)}/{_plain(source.label)}.patch")] * status.returncode

    def _send_patch(self, build: str, number: int, patch: Patch) -> str:
        if patch.shipped:
            return patch.name
        copy = self._scratch / f"{len(self._files)}.patch"
        copy.write_bytes(patch.text(0))
        return self._send(copy, f"{_plain(build)}/{number}/{_plain(patch.name)}")

    def _send(self, here: Path, name: str) -> str:
        self._files[_SENT / name] = here
        return _relative(_SENT / name)


def _normal(path: Path) -> Path:
    return Path(os.path.normpath(path.absolute()))


def _relative(path: Path) -> str:
    return f"./{os.path.relpath(path)}"


def _plain(name: str) -> str:
    return re.sub(r"[^\w.-]+", "-", name).strip("-")
