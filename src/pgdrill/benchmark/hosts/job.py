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
from pgdrill.postgres.builds.patches import Patch, patch_files, shipped_names
from pgdrill.postgres.builds.provide import find_source
from pgdrill.postgres.builds.sources import Source
from pgdrill.postgres.builds.specs import Spec, parse_specs
from pgdrill.system import process
from pgdrill.system.paths import SCENARIOS

_PACKAGE = Path(pgdrill.__file__).parent
_SENT_FOLDER = Path("/pgdrill-sent")


def parse_host_specs(texts: Sequence[str]) -> list[Spec]:
    """Parse --build values. An install prefix is a path on the hosts, and need not exist on this machine."""
    parts = [text.partition("=") for text in texts]
    prefixes = {name: Path(value).absolute() for name, _, value in parts if _is_prefix(value)}
    # parse_specs would look for a prefix on this machine, so it is given "stock" as a placeholder.
    specs = parse_specs([f"{name}=stock" if name in prefixes else name + sign + value for name, sign, value in parts])
    return [Spec(spec.name, bindir=prefixes[spec.name]) if spec.name in prefixes else spec for spec in specs]


def _is_prefix(value: str) -> bool:
    if value in ("", "stock", *shipped_names()):
        return False
    if Path(value).is_dir():
        return not patch_files(Path(value))
    return value.startswith("/") and "+" not in value and not Path(value).exists()


@dataclass
class Job:
    scenarios: list[Scenario]
    params: dict[str, list[str]]
    specs: list[Spec]
    source: str | None
    options: list[str]  # the rest of the command line, which names no file
    may_install: bool

    def prepare(self, scratch: Path) -> str:
        """Gather the files. Return a digest of all that `--resume` must not change."""
        self._files: dict[Path, Path] = {}  # the path under the job's `files` folder -> the local path
        self._scratch = scratch
        for scenario in self.scenarios:
            if scenario.path.parent != SCENARIOS:
                self._files |= {Path(os.path.normpath(path.absolute())): path for path in files_of(scenario)}
        digests = [cache.file_digest(path) for path in self._files.values()]
        self._builds, identities = self._build_arguments()
        names = [(scenario.name, scenario.info.sha256) for scenario in self.scenarios]
        return hashlib.sha256(cache.key(names, digests, identities, self.params, self.options).encode()).hexdigest()

    def pack(self, names: Sequence[str], seed: int, to: Path) -> None:
        """Write the archive that runs the named scenarios. Files keep their paths relative to the working folder."""
        scenarios = [scenario for scenario in self.scenarios if scenario.name in names]
        arguments = [sent.name if sent.path.parent == SCENARIOS else _relative(sent.path) for sent in scenarios]
        for key, values in self.params.items():
            if any(scenario.takes(key) for scenario in scenarios):
                arguments.append(f"--param={key}={','.join(values)}")
        arguments += [*self._builds, *self.options, f"--seed={seed}"]
        requirements = [line for line in importlib.metadata.requires("pgdrill") or [] if "extra ==" not in line]
        texts = {"requirements.txt": "\n".join(requirements), "start": f"{Path.cwd()}/."}
        texts[f"files{Path.cwd() / '.here'}"] = ""  # This makes the working folder exist on the host.
        if self.may_install:
            arguments.append("--yes")
            texts["may-install"] = ""
        texts["arguments"] = "".join(f"{argument}\0" for argument in arguments)
        with tarfile.open(to, "w", dereference=True) as archive:
            archive.add(_PACKAGE, "code/pgdrill", filter=lambda entry: None if "__pycache__" in entry.name else entry)
            for remote_path, local_path in self._files.items():
                archive.add(local_path, f"files{remote_path}")
            for name, text in texts.items():
                entry, data = tarfile.TarInfo(name), os.fsencode(text)
                entry.size = len(data)
                archive.addfile(entry, io.BytesIO(data))

    def _build_arguments(self) -> tuple[list[str], list[object]]:
        """Return the --source and --build arguments, and what identifies the builds for `--resume`.

        A host gets one source tree. A build of another commit becomes a patch to that tree.
        """
        is_local = self.source and not self.source.startswith("release:")
        sources = {
            spec.name: find_source(self.source, spec.git_ref, None)
            for spec in self.specs
            if spec.needs_compiler and not spec.release and (is_local or spec.git_ref)
        }
        base = next(iter(sources.values()), None)
        arguments = []
        if base:
            arguments.append(f"--source={self._send_source(base)}")
        elif self.source and not is_local:
            arguments.append(f"--source={self.source}")
        for spec in self.specs:
            parts = [str(spec.bindir or (f"release:{spec.release}" if spec.release else "stock"))]
            if base and spec.name in sources and sources[spec.name].identity != base.identity:
                parts += self._send_changes(spec.name, sources[spec.name])
            parts += [self._send_patch(spec.name, number, patch) for number, patch in enumerate(spec.patches)]
            arguments.append(f"--build={spec.name}={'+'.join(parts)}")
        without_dots = [re.sub(r"(\.\./)+", "", argument) for argument in arguments]
        patches = [patch.identity for spec in self.specs for patch in spec.patches]
        return arguments, [without_dots, patches, [source.identity for source in sources.values()]]

    def _send_source(self, source: Source) -> str:
        if source.tarball and self.source:
            return self._send(Path(self.source), Path(self.source).name)
        source.export(self._scratch / "a")
        reproducible = ["--sort=name", "--mtime=@0", "--owner=0", "--group=0", "--numeric-owner"]
        process.run(["tar", *reproducible, "-cf", "source.tar", "a"], cwd=self._scratch, timeout=1800)
        return self._send(self._scratch / "source.tar", f"{_safe_name(source.label)}.tar")

    def _send_changes(self, build: str, source: Source) -> list[str]:
        tree, changes = self._scratch / f"b{len(self._files)}", self._scratch / f"{len(self._files)}.patch"
        source.export(tree)
        script = 'diff --recursive --new-file --unified a "$0" >"$1"'
        diff = process.run(["sh", "-c", script, tree.name, changes], cwd=self._scratch, check=False, timeout=1800)
        if diff.returncode not in (0, 1):
            reason = process.tail(diff.stderr)
            raise PgdrillError(f"cannot compare the source of {build} with the first build's:\n{reason}")
        patch = self._send(changes, f"{_safe_name(build)}/{_safe_name(source.label)}.patch")
        return [patch] if diff.returncode == 1 else []  # Status 0 means that the trees are the same.

    def _send_patch(self, build: str, number: int, patch: Patch) -> str:
        if patch.shipped:
            return patch.name
        copy = self._scratch / f"{len(self._files)}.patch"
        copy.write_bytes(patch.text(0))
        return self._send(copy, f"{_safe_name(build)}/{number}/{_safe_name(patch.name)}")

    def _send(self, local_path: Path, name: str) -> str:
        self._files[_SENT_FOLDER / name] = local_path
        return _relative(_SENT_FOLDER / name)


def _relative(path: Path) -> str:
    return f"./{os.path.relpath(path)}"


def _safe_name(name: str) -> str:
    return re.sub(r"[^\w.-]+", "-", name).strip("-")
