"""Run `pgdrill collect` on the host's PostgreSQL, and see what it leaves behind."""

import contextlib
import json
import os
import re
import tempfile
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import psutil

from support.programs import eventually, pgdrill, system_prefix


@dataclass
class Workbench:
    folder: Path  # The folder for scripts and runs.
    scratch: Path  # The run's TMPDIR.

    @property
    def out(self):
        return self.folder / "run"

    @property
    def env(self):
        return {**os.environ, "TMPDIR": str(self.scratch)}

    def scenario(self, text, name="mine", **sql):
        for key, statements in sql.items():
            (self.folder / f"{key}.sql").write_text(statements)
        (self.folder / f"{name}.sh").write_text(text)
        return self.folder / f"{name}.sh"

    def arguments(self, *args, builds=("a",), passes="timing", time=0.4, allow_busy=True):
        """Other tests run at the same time, so the host is always busy."""
        words = [word for name in builds for word in ("--build", f"{name}={system_prefix()}")]
        words += ["--passes", passes, "--time", str(time), "--out", str(self.out)]
        if allow_busy:
            words.append("--allow-busy")
        return ["collect", *words, *map(str, args)]

    def collect(self, *args, status=0, check_pauses=False, **options):
        """The run is shown only this test's processes, so that it does not warn of the runs of other tests.

        Other tests also make transactions stall, so a run that checked its pauses would move to long turns by chance.
        """
        with contextlib.ExitStack() as stack:
            stack.enter_context(mock.patch("psutil.process_iter", lambda: psutil.Process().children(recursive=True)))
            if not check_pauses:
                stack.enter_context(mock.patch("pgdrill.benchmark.loads.steady.pause_distortion", return_value=None))
            return pgdrill(*self.arguments(*args, **options), status=status, env=self.env)

    def results(self, *args, **options):
        return json.loads(self.collect(*args, "--format", "json", **options).stdout)["results"]

    def finished(self):
        manifest = self.out / "manifest.json"
        return json.loads(manifest.read_text())["measurements"] if manifest.exists() else []

    def transactions_by_block(self):
        """Return each block's transactions, as pgbench's own summaries count them."""
        summaries = [path.read_text() for path in self.out.glob("raw/*.block-*.txt")]
        return [sum(map(int, re.findall(r"actually processed: (\d+)", text))) for text in summaries]

    def processes(self):
        """Return all that the run started: children inherit its TMPDIR, and a server's working folder is in there."""
        started = []
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                if process.environ().get("TMPDIR") == str(self.scratch) or process.cwd().startswith(str(self.scratch)):
                    started.append(process)
        return started

    def assert_nothing_is_left(self):
        eventually(lambda: not self.processes() and not any(self.scratch.iterdir()), timeout=60)


@contextlib.contextmanager
def workbench(folder):
    with tempfile.TemporaryDirectory(prefix="collect-test-", dir="/var/tmp") as scratch:
        Path(scratch).chmod(0o1777)
        yield Workbench(folder, Path(scratch))


def ids(notices):
    return [notice["id"] for notice in notices]


def order_of_turns(out, block):
    """Return the name of the build that had each timed turn of a block."""
    return (out / "raw" / f"{block}.txt").read_text().rpartition("Order of turns:")[2].split()
