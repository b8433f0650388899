"""Configure, compile and install one source tree."""

import collections
import itertools
import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path

from pgdrill.errors import PgdrillError, UsageError
from pgdrill.postgres.builds.build import BuildFailed
from pgdrill.postgres.builds.recipe import Recipe, compiler
from pgdrill.postgres.builds.sandbox import Sandbox, sandbox
from pgdrill.system import process, progress

_PREFIX = "usr/local/pgsql"  # never installed to: PostgreSQL finds its files relative to its programs
_INSTALLED_FOLDERS = (
    "src/port", "src/common", "src/timezone", "src/backend", "src/backend/utils/mb/conversion_procs",
    "src/backend/snowball", "src/include", "src/interfaces/libpq", "src/backend/replication/libpqwalreceiver",
    "src/backend/replication/pgoutput", "src/fe_utils", "src/bin/initdb", "src/bin/pg_config", "src/bin/pg_ctl",
    "src/bin/pgbench", "src/bin/psql", "src/pl/plpgsql",
)  # fmt: skip
SUITES = ("regress", "isolation")  # An assertion build has these folders of src/test, compiled, in PREFIX/suites.

_MESON_FOLDER = "pgdrill-meson"
_LIBRARY_PATH = "$ORIGIN/../lib"
_ENVIRONMENT = {"LD_RUN_PATH": _LIBRARY_PATH}
_NINJA_STEP = re.compile(r"\[(\d+)/([1-9]\d*)\] ")
_COMMAND = re.compile(r" -o \S|^make(\[\d+\])?: (Entering|Leaving|Nothing)|^\[\d+/\d+\] |^Installing ")
_ERROR_LINE = re.compile(r"\berror\b|undefined reference|\*\*\*", re.IGNORECASE)
_HOST_TROUBLE = re.compile(
    "No space left on device|Disk quota exceeded|Killed signal|out of memory|memory exhausted|missing on your system"
)


def install(tree: Path, recipe: Recipe, lock: int, name: str, stale: list[str], *, configured: bool) -> Path:
    """Compile what is out of date and return the new prefix. The `stale` files only size the progress bar."""
    with sandbox(tree.parent) as box:
        if not configured:
            progress.say(f"Configuring {name}")
            argv, what = _configure_command(tree, recipe)
            # A failure here, such as a missing bison, is the host's fault and so is not a BuildFailed.
            list(_output_lines(box, argv, tree, lock, what, PgdrillError))
        if recipe.options.meson:
            _ninja(box, tree, lock, name)
        else:
            _make(box, tree, recipe, lock, name, stale)
    prefix = tree.parent / "install" / _PREFIX
    if not prefix.is_dir():
        raise BuildFailed(f"compiling {name} installed nothing")
    if recipe.for_checking:
        objects = shutil.ignore_patterns("*.o", "*.p")
        for suite, root in itertools.product(SUITES, [tree, tree / _MESON_FOLDER] if recipe.options.meson else [tree]):
            shutil.copytree(root / "src/test" / suite, prefix / "suites" / suite, ignore=objects, dirs_exist_ok=True)
    return prefix


def _configure_command(tree: Path, recipe: Recipe) -> tuple[list[str], str]:
    """Return the command, and its name for an error message."""
    if not recipe.options.meson:
        # Without the last option, configure only warns of a misspelt argument.
        strict = ["--enable-option-checking=fatal"] if recipe.options.configure else []
        argv = ["sh", "configure", f"--prefix=/{_PREFIX}", *recipe.arguments, f"CC={compiler()}", *strict]
        return argv, "PostgreSQL's configure"
    if not (tree / "meson.build").is_file():
        raise UsageError("this source has no meson.build: --meson needs PostgreSQL 16 or later")
    folders = [f"--prefix=/{_PREFIX}", "--libdir=lib", f"-Dc_link_args=-Wl,-rpath,{_LIBRARY_PATH}"]
    return ["env", f"CC={compiler()}", "meson", "setup", _MESON_FOLDER, *folders, *recipe.arguments], "meson setup"


def _make(box: Sandbox, tree: Path, recipe: Recipe, lock: int, name: str, stale: list[str]) -> None:
    root = tree.parent / "install"
    goals = [(folder, "install") for folder in _INSTALLED_FOLDERS]
    if "--with-llvm" in recipe.arguments:
        goals.append(("src/backend/jit/llvm", "install"))
    if {"--with-perl", "--with-python", "--with-tcl"}.intersection(recipe.arguments):
        goals.append(("src/pl", "install"))
    if recipe.has_contrib:
        goals.append(("contrib", "install"))
    if recipe.for_checking:
        goals += [("src/bin/pg_waldump", "install"), *((f"src/test/{suite}", "all") for suite in SUITES)]
    goals = [(folder, goal) for folder, goal in goals if any((tree / folder).glob("*[Mm]akefile"))]
    folders = tuple(f"{folder}/" for folder, _ in goals)
    files = sum(path.endswith(".c") and path.startswith(folders) for path in stale)
    make = ["make", f"-j{len(os.sched_getaffinity(0))}", f"DESTDIR={root}"]
    with progress.task(f"Compiling {name}", files + len(goals)) as task:
        for folder, goal in goals:
            for line in _output_lines(box, [*make, "-C", folder, goal], tree, lock, f"compiling {name}", BuildFailed):
                # With LLVM each file is compiled a second time, to bitcode.
                if (compiled := re.search(r" -c .*?(\w+\.c)\b", line)) and "-emit-llvm" not in line:
                    task.update(compiled[1], 1)
            task.update(folder, 1)


def _ninja(box: Sandbox, tree: Path, lock: int, name: str) -> None:
    """Compile and install all of the tree, since Meson cannot install a part of it."""
    argv = ["env", f"DESTDIR={tree.parent / 'install'}", "ninja", "-C", _MESON_FOLDER, "install"]
    with progress.task(f"Compiling {name}", 1) as task:
        for line in _output_lines(box, argv, tree, lock, f"compiling {name}", BuildFailed):
            if step := _NINJA_STEP.match(line):
                task.update(line.rpartition("/")[2], int(step[1]) / int(step[2]) - task.done)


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
