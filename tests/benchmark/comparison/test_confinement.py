"""A build's programs may be untrusted. They get no token, no other folder and no TCP, and end with the run."""

import contextlib
import os
import secrets
import socket
import subprocess

import psutil
import pytest
from support.attach import WITHOUT_ROOT
from support.programs import PGDRILL, pgdrill_process, system_prefix

from pgdrill.system.cgroups import cgroup_of
from pgdrill.system.process import spawn
from pgdrill.system.scratch import scratch_cgroup

pytestmark = pytest.mark.server

# It stops the run if it is root or sees the token. Its other attempts are checked from outside.
NOSY = """#!/bin/bash
[[ $UID != 0 && -z $CI_TOKEN ]] || exit 9
touch {open_folder}/planted /dev/shm/{mark} 2>/dev/null
(: </dev/tcp/127.0.0.1/{port}) 2>/dev/null
(exec -a {mark} setsid bash -c 'exec -a {mark} sleep 300') </dev/null >/dev/null 2>&1 &
exec {program} "$@"
"""


def named(mark):
    processes = []
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            if mark in " ".join(process.cmdline()):
                processes.append(process)
    return processes


@pytest.mark.tracing
@pytest.mark.parametrize("launcher", [(), WITHOUT_ROOT], ids=["root", "unprivileged"])
def test_initdb_the_server_and_its_own_pgbench_are_confined(bench, launcher):
    prefix, open_folder, mark = bench.scratch / "nosy", bench.scratch / "open", f"nosy-{secrets.token_hex(4)}"
    (prefix / "bin").mkdir(parents=True)
    open_folder.mkdir()
    open_folder.chmod(0o1777)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        for name in ("initdb", "postgres", "pgbench"):
            facts = {"open_folder": open_folder, "mark": mark, "port": listener.getsockname()[1]}
            (prefix / "bin" / name).write_text(NOSY.format(program=system_prefix() / "bin" / name, **facts))
            (prefix / "bin" / name).chmod(0o755)
        arguments = [*bench.arguments("1x1"), f"--build=nosy={prefix}", "--out", bench.scratch / "run"]
        env = {
            **bench.env,
            "CI_TOKEN": "x",
            "PGDRILL_CACHE": str(bench.scratch / "cache"),
            "PYTHONDONTWRITEBYTECODE": "1",
        }
        done = pgdrill_process(*arguments, launcher=launcher, env=env)
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()
    assert "each was loaded by its own" in " ".join(done.stdout.split())
    assert not any(open_folder.iterdir()) and not os.path.exists(f"/dev/shm/{mark}")  # noqa: PTH110
    assert named(mark) == []
    subprocess.run(["rm", "-r", *bench.scratch.iterdir()], check=True)


@pytest.mark.tracing
def test_servers_stay_within_the_callers_cgroup_and_cpus(bench):
    script = """pid=$(head -1 "$PGHOST/postmaster.pid")
        grep -h '^0::\\|^Cpus_allowed_list' "/proc/$pid/cgroup" "/proc/$pid/status" >"$HERE/where"
        measure pgbench -n -f "$SQL/notify_channel_1.sql"
    """
    cpu = min(os.sched_getaffinity(0))
    argv = ["taskset", "-c", str(cpu), *PGDRILL, *bench.arguments(bench.scenario(script))]
    with scratch_cgroup() as callers, spawn(argv, env=bench.env, cgroup=callers, stderr=subprocess.PIPE) as run:
        assert callers.parent == cgroup_of(os.getpid())
        stderr = run.communicate()[1]
        assert run.returncode == 0, stderr
    cgroup, _, cpus = (bench.folder / "where").read_text().split()
    assert (cgroup.split("/")[-2], cpus) == (callers.name, str(cpu))
