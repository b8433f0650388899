"""PostgreSQL's own regression and isolation suites, against a throwaway cluster."""

import contextlib
import os
import re
import shutil
import subprocess
import time
from pathlib import Path

from pgdrill.benchmark.checks.result import CheckResult
from pgdrill.postgres.builds.build import Build
from pgdrill.postgres.servers.cluster import start_cluster
from pgdrill.system import process, progress
from pgdrill.system.confinement import Confinement
from pgdrill.system.scratch import cgroup_if_allowed, scratch_folder
from pgdrill.system.users import server_user

_DRIVERS = {"regress": ("pg_regress", "parallel_schedule"), "isolation": ("pg_isolation_regress", "isolation_schedule")}
_SETTINGS = {"fsync": "off", "max_prepared_transactions": "10"}
_RESULT = re.compile(r"^(?:test)?\s+(\S+)\s+\.\.\. (ok|FAILED|failed)")
_TAP_RESULT = re.compile(r"^(ok|not ok) \d+\s+[-+] (\S+)")  # from PostgreSQL 16
_MAX_SILENCE_SECONDS = 900
_MAX_DIFF_LINES = 40


def run_suite(build: Build, suite: str) -> CheckResult:
    driver, schedule = _DRIVERS[suite]
    prefix = build.bindir.parent
    files = prefix / "suites" / suite
    if not (files / driver).exists():
        return CheckResult(suite, None, "an install has no suites; give its source with --source")
    planned = sum(len(line.split()) for line in re.findall(r"(?m)^test:(.*)", (files / schedule).read_text()))
    with scratch_folder() as folder, contextlib.ExitStack() as stack:
        folder.chmod(0o711)
        work = folder / suite  # the suites write beside their input
        shutil.copytree(files, work)
        (work / "testtablespace").mkdir(exist_ok=True)  # PostgreSQL 13 leaves that to its makefile
        if user := server_user():
            for path in (work, *work.rglob("*")):
                os.chown(path, *user)
        cluster = stack.enter_context(start_cluster(build, _SETTINGS, 100, also_writable=[work]))
        # The library path is set last, or the launchers would load the build's libraries as root.
        argv = ["env", f"LD_LIBRARY_PATH={prefix / 'lib'}", str(work / driver)]
        argv += [f"--bindir={build.bindir}", f"--dlpath={work}", f"--schedule={schedule}"]
        with progress.task(f"Running the {suite} suite", planned) as task:
            status, results, output = _run_driver(argv, cluster.env, work, task)
        failed = [name for name, passed in results.items() if not passed]
        if status == 0 and results:
            return CheckResult(suite, True, f"{len(results)} tests")
        cluster.raise_if_failed(grace=1)
        diffs = work / "regression.diffs"
        evidence = diffs.read_text(errors="replace").splitlines()[:_MAX_DIFF_LINES] if failed else output[-12:]
        summary = f"{len(failed)} of {planned} tests failed" if failed else f"{driver} {process.describe_exit(status)}"
        return CheckResult(suite, False, summary, "\n".join([" ".join(failed), *evidence]))


def _run_driver(
    argv: process.Argv, env: dict[str, str], work: Path, task: progress.Task
) -> tuple[int, dict[str, bool], list[str]]:
    """Return the driver's exit status, whether each test passed, and its output. Kill a driver that falls silent."""
    log = work.parent / "output"
    with (
        log.open("wb") as log_file,
        cgroup_if_allowed() as cgroup,
        process.spawn(
            argv,
            env=env,
            cwd=work,
            user=server_user(),
            cgroup=cgroup,
            confinement=Confinement([work]),
            stdout=log_file,
            stderr=subprocess.STDOUT,
        ) as driver,
    ):
        ended = False
        while not ended:
            ended = process.wait_until(lambda: driver.poll() is not None, 1, 0.1)
            ended |= time.time() - log.stat().st_mtime > _MAX_SILENCE_SECONDS
            output = log.read_text(errors="replace").splitlines()
            results = parse_results(output)
            task.update(next(reversed(results), ""), len(results) - task.done)
    return driver.returncode, results, output


def parse_results(output: list[str]) -> dict[str, bool]:
    results = {}
    for line in output:
        if match := _RESULT.match(line):
            results[match[1]] = match[2] == "ok"
        elif match := _TAP_RESULT.match(line):
            results[match[2]] = match[1] == "ok"
    return results
