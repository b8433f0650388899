"""Configure, compile and install one source tree."""

import collections
import functools
import os
import re
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from pgdrill.errors import PgdrillError
from pgdrill.postgres.builds.build import BuildFailed
from pgdrill.postgres.builds.sandbox import Sandbox, sandbox
from pgdrill.system import process, progress

_OPTIONS = ("--without-readline", "--without-zlib", "--without-icu", "--disable-rpath", "--enable-depend")
_PREFIX = "usr/local/pgsql"  # never installed to: PostgreSQL finds its files relative to its programs
_INSTALLED_FOLDERS = (
    "src/port", "src/common", "src/timezone", "src/backend", "src/backend/utils/mb/conversion_procs",
    "src/backend/snowball", "src/include", "src/interfaces/libpq", "src/backend/replication/libpqwalreceiver",
    "src/backend/replication/pgoutput", "src/fe_utils", "src/bin/initdb", "src/bin/pg_config", "src/bin/pg_ctl",
    "src/bin/pgbench", "src/bin/psql", "src/pl/plpgsql",
)  # fmt: skip
SUITES = ("regress", "isolation")  # An assertion build has these folders of src/test, compiled, in PREFIX/suites.

_ENVIRONMENT = {"LD_RUN_PATH": "$ORIGIN/../lib"}
_COMMAND = re.compile(r" -o \S|^make(\[\d+\])?: (Entering|Leaving|Nothing)")
_ERROR_LINE = re.compile(r"\berror\b|undefined reference|\*\*\*", re.IGNORECASE)
_HOST_TROUBLE = re.compile(
    "No space left on device|Disk quota exceeded|Killed signal|out of memory|memory exhausted|missing on your system"
)


@dataclass(frozen=True)
class Recipe:
    cflags: str
    assertions: bool

    @property
    def arguments(self) -> list[str]:
        options = [*_OPTIONS, "--enable-cassert"] if self.assertions else _OPTIONS
        return [*options, f"CFLAGS={self.cflags}"]

    @property
    def identity(self) -> list[str]:
        return [*self.arguments, _compiler(), _compiler_version(_compiler())]


MEASURING = Recipe("-O2 -g -fno-omit-frame-pointer", assertions=False)
CHECKING = Recipe("-Og", assertions=True)


def install(tree: Path, recipe: Recipe, lock: int, name: str, stale: list[str], *, configured: bool) -> Path:
    """Compile what is out of date and return the new prefix. The `stale` files only size the progress bar."""
    with sandbox(tree.parent) as box:
        if not configured:
            progress.say(f"Configuring {name}")
            argv = ["sh", "configure", f"--prefix=/{_PREFIX}", *recipe.arguments, f"CC={_compiler()}"]
            # A failure here, such as a missing bison, is the host's fault and so is not a BuildFailed.
            list(_output_lines(box, argv, tree, lock, "PostgreSQL's configure", PgdrillError))
        _make(box, tree, recipe, lock, name, stale)
    prefix = tree.parent / "install" / _PREFIX
    if not prefix.is_dir():
        raise BuildFailed(f"compiling {name} installed nothing")
    if recipe.assertions:
        for suite in SUITES:
            shutil.copytree(tree / "src/test" / suite, prefix / "suites" / suite, ignore=shutil.ignore_patterns("*.o"))
    return prefix


def _make(box: Sandbox, tree: Path, recipe: Recipe, lock: int, name: str, stale: list[str]) -> None:
    root = tree.parent / "install"
    goals = [(folder, "install") for folder in _INSTALLED_FOLDERS]
    if recipe.assertions:
        goals += [("src/bin/pg_waldump", "install"), *((f"src/test/{suite}", "all") for suite in SUITES)]
    goals = [(folder, goal) for folder, goal in goals if any((tree / folder).glob("*[Mm]akefile"))]
    folders = tuple(f"{folder}/" for folder, _ in goals)
    files = sum(path.endswith(".c") and path.startswith(folders) for path in stale)
    make = ["make", f"-j{len(os.sched_getaffinity(0))}", f"DESTDIR={root}"]
    with progress.task(f"Compiling {name}", files + len(goals)) as task:
        for folder, goal in goals:
            for line in _output_lines(box, [*make, "-C", folder, goal], tree, lock, f"compiling {name}", BuildFailed):
                if compiled := re.search(r" -c .*?(\w+\.c)\b", line):
                    task.update(compiled[1], 1)
            task.update(folder, 1)


def _compiler() -> str:
    return os.environ.get("CC", "").strip() or "gcc"


@functools.cache
def _compiler_version(compiler: str) -> str:
    words = compiler.split()
    if not shutil.which(words[0]):
        raise PgdrillError(f"compiling PostgreSQL needs {words[0]}: run `pgdrill setup`, or use --build NAME=PREFIX")
    return process.run([*words, "--version"]).stdout.partition("\n")[0]


def _output_lines(
    box: Sandbox, argv: list[str], tree: Path, lock: int, what: str, failure: type[PgdrillError]
) -> Iterator[str]:
    """Yield a command's output. If the command fails, raise `failure` with the lines around its first error."""
    messages: collections.deque[str] = collections.deque(maxlen=2000)
    with box.start(argv, tree, _ENVIRONMENT, [lock]) as child:
        assert child.stdin and child.stdout
        child.stdin.close()
        for raw in child.stdout:
            line = raw.decode(errors="replace").rstrip()
            if not _COMMAND.search(line):
                messages.append(line)
            yield line
        status = child.wait()
    if status:
        errors = (number for number, line in enumerate(messages) if _ERROR_LINE.search(line))
        first = next(errors, max(len(messages) - 12, 0))
        excerpt = "\n".join(list(messages)[max(first - 2, 0) : first + 20])
        if status < 0 or _HOST_TROUBLE.search("\n".join(messages)):
            failure = PgdrillError
        raise failure(f"{what} {process.describe_exit(status)}:\n{process.tail(excerpt, 22)}")
