import os
import re
import signal
import subprocess
from pathlib import Path

import psutil
import pytest
from support.builds import ASYNC, HEADER
from support.programs import PGDRILL, eventually, pgdrill_process

from pgdrill.system.process import wait_until

EVERYTHING = ["async.c", "configure", "main.c"]


def files(folder):
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.rglob("*") if path.is_file()}


def test_variants_compile_only_what_they_touch(shop):
    shop.patch("two.patch", ASYNC, "return 1", "return 2")
    shop.patch("limit.patch", HEADER, "10", "20")
    before = files(shop.source)
    assert shop.answers("stock") == ["1 10"]
    assert shop.steps() == EVERYTHING
    assert shop.answers("a=two.patch") == ["2 10"]
    assert shop.steps() == ["async.c"]
    assert shop.answers("b=limit.patch") == ["1 20"]
    assert shop.steps() == ["main.c"]
    assert shop.answers("c=limit.patch", "stock", "d=two.patch") == ["1 20", "1 10", "2 10"]
    assert shop.steps() == []
    assert shop.answers("both=two.patch+limit.patch") == ["2 20"]
    assert files(shop.source) == before


def test_stock_after_a_variant_has_none_of_it(shop):
    shop.patch("limit.patch", HEADER, "10", "20")
    assert shop.answers("a=limit.patch", "stock") == ["1 20", "1 10"]


def test_edits_are_seen_even_with_an_old_date(shop):
    shop.patch("p.patch", ASYNC, "return 1", "return 2")
    assert shop.answers("a=p.patch") == ["2 10"]
    shop.patch("p.patch", ASYNC, "return 1", "return 3")
    (shop.source / HEADER).write_text("#define LIMIT 30\n")
    os.utime(shop.source / HEADER, (1, 1))
    assert shop.answers("a=p.patch") == ["3 30"]


def test_a_changed_makefile_starts_afresh(shop):
    shop.patch("make.patch", "src/backend/Makefile", "-MMD", "-O1 -MMD")
    shop.build("stock", "a=make.patch")
    assert shop.steps() == sorted(EVERYTHING * 2)


def test_the_callers_flags_and_umask_do_not_reach_a_build(shop):
    env = {**shop.env, "COPT": "--no-such-flag", "MAKEFLAGS": "-n"}
    prefix = Path(pgdrill_process("build", "stock", "--source", shop.source, env=env, umask=0o077).stdout.strip())
    assert subprocess.check_output([prefix / "bin/postgres"], text=True) == "1 10"
    on_the_way = [shop.cache, prefix.parent, prefix, prefix / "bin", prefix / "bin/postgres"]
    assert {path.stat().st_mode & 0o777 for path in on_the_way} == {0o755}


def test_a_rejected_hunk_is_shown_before_anything_compiles(shop):
    shop.patch("p.patch", ASYNC, "return 1", "return 2")
    (shop.source / ASYNC).write_text("int answer(void) { return 7; }\n")
    message = shop.build("stock", "a=p.patch", status=1).stderr
    assert "p.patch does not apply to PostgreSQL 15:" in message and re.search(r"\n  \+\s+return 2;", message)
    assert shop.steps() == []


def test_a_compile_error_is_quoted_and_bisect_can_skip_it(shop):
    shop.patch("p.patch", ASYNC, "return 1", "return nonesuch")
    assert "'nonesuch' undeclared" in shop.build("a=p.patch", status=1).stderr
    shop.build("--bisect", "a=p.patch", status=125)
    assert not [*(shop.cache / "builds").iterdir(), *(shop.cache / "work").iterdir()]


def test_a_missing_tool_is_no_reason_to_skip_a_commit(shop):
    with (shop.source / "configure").open("a") as file:
        file.write("echo 'configure: error: bison not found'; exit 1\n")
    assert "bison not found" in shop.build("--bisect", "stock", status=128).stderr


def start_and_hold(shop, *specs):
    """Start a build that stops at the end of `make install`, until the file `hold` is deleted."""
    shop.hold.touch()
    argv = [*PGDRILL, "build", *specs, "--source", shop.source]
    return subprocess.Popen(argv, env=shop.env, cwd=shop.root, stdout=subprocess.PIPE, stderr=subprocess.PIPE)


def held_shell(shop):
    pids = eventually(lambda: [pid for held in shop.cache.glob("work/*/held") for pid in held.read_text().split()], 120)
    return psutil.Process(int(pids[0]))


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_build_leaves_nothing_half_cached(shop, stop):
    shop.patch("p.patch", ASYNC, "return 1", "return 2")
    stock = shop.build("stock").stdout.strip()
    with start_and_hold(shop, "a=p.patch") as run:
        shell = held_shell(shop)
        run.send_signal(stop)
        assert run.wait(60) == -stop
    assert wait_until(lambda: not shell.is_running() or shell.status() == psutil.STATUS_ZOMBIE, 60)
    assert [str(path) for path in (shop.cache / "builds").iterdir()] == [stock]
    shop.hold.unlink()
    shop.steps()
    assert shop.answers("a=p.patch") == ["2 10"]
    assert shop.steps() == ["async.c"]
    assert not list((shop.cache / "work").iterdir())


def test_two_runs_at_once_compile_once(shop):
    with start_and_hold(shop, "stock") as first:
        held_shell(shop)
        with start_and_hold(shop, "stock") as second:
            waiting = second.stderr.readline()
            shop.hold.unlink()
            assert b"Waiting for another pgdrill" in waiting
            assert first.communicate()[0] == second.communicate()[0] != b""
    assert shop.steps() == EVERYTHING


def test_old_objects_are_dropped(shop):
    for number in range(10):
        (shop.cache / "objects" / f"old{number}").mkdir(parents=True)
        os.utime(shop.cache / "objects" / f"old{number}", (number, number))
    shop.build("stock")
    assert sorted(path.name for path in shop.cache.glob("objects/old*")) == [f"old{n}" for n in range(3, 10)]
