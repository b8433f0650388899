"""`pgdrill check` on real servers: sound ones pass, and each kind of damage is found."""

import re
import shutil
import subprocess

import psycopg
import pytest
from support.attach import server, watch
from support.checks import SOURCES, STRESS, check
from support.incidents import Stage
from support.programs import FIXTURES, pgdrill, system_prefix

from pgdrill.postgres.builds import cache
from pgdrill.postgres.builds.build import BuildFailed
from pgdrill.postgres.builds.patches import apply_patch, shipped_names, shipped_patch
from pgdrill.postgres.builds.provide import provide_builds
from pgdrill.postgres.builds.releases import release_tarball
from pgdrill.postgres.builds.specs import parse_specs
from pgdrill.postgres.servers.cluster import start_cluster
from pgdrill.system.paths import PATCHES


@pytest.mark.server
def test_an_install_gets_the_checks_that_need_no_source():
    results, title, _ = check(f"system={system_prefix()}", "--time", 2)
    assert results == {"regress": "not run", "isolation": "not run", **dict.fromkeys(STRESS, "passed")}
    assert "assertions off" in title


@pytest.mark.server
def test_running_nothing_is_no_pass():
    assert "no check could be run" in check(f"system={system_prefix()}", "--only", "regress", status=1)[2]


def test_an_unknown_check_is_refused():
    assert "the checks are regress" in pgdrill("check", "stock", "--only", "regres", status=2).stderr


@pytest.mark.compiles
def test_shipped_builds_are_alike_but_for_the_patch():
    builds = provide_builds(parse_specs(["stock", "nolock", "signal-dedup", "targeted-wakeup"]), None)
    infos = [build.info for build in builds]
    assert len({(info.source, info.compiler, info.flags, info.assertions) for info in infos}) == 1
    assert len({build.info.build_id for build in builds}) == 4
    assert builds[0].info.flags.endswith("-O2 -g -fno-omit-frame-pointer") and builds[0].info.assertions is False
    assert all((builds[1].bindir / name).exists() for name in ("pgbench", "psql"))


@pytest.mark.slow
@pytest.mark.compiles
@SOURCES
def test_nolock_delivers_out_of_order(source):
    results, _, stderr = check("nolock", "--source", source, "--only", "delivery", "--time", 5, status=1)
    assert results["out of order"] == "FAILED" and results["duplicated"] == "passed"
    assert "which committed first" in stderr


@pytest.mark.slow
@pytest.mark.compiles
def test_lost_wakeups_are_found():
    damaged = f"damaged={FIXTURES}/checks/no-wakeups.patch"
    results, _, stderr = check(damaged, "--source", "release:15", "--only", "delivery,queue", status=1)
    assert results["lost"] == results["queue"] == "FAILED"
    assert "timed out waiting for" in stderr


@pytest.mark.slow
@pytest.mark.compiles
def test_a_listen_that_takes_effect_after_its_commit_is_found():
    damaged = f"damaged={FIXTURES}/checks/late-listen.patch"
    results, _, stderr = check(damaged, "--source", "release:15", "--only", "delivery", status=1)
    assert results["lost"] == "FAILED" and "racer timed out" in stderr


@pytest.mark.slow
@pytest.mark.compiles
def test_nolock_for_19_loses_nothing_on_18():
    lockless = f"lockless={PATCHES}/nolock/from-19.patch"
    results, _, _ = check(lockless, "--source", "release:18", "--only", "delivery", "--time", 10, status=1)
    assert (results["lost"], results["duplicated"], results["out of order"]) == ("passed", "passed", "FAILED")


@pytest.mark.compiles
def test_nolock_for_19_needs_no_line_that_18_lacks(tmp_path):
    tree = shutil.copytree(files_that_the_patches_change("18"), tmp_path / "tree")
    apply_patch(shipped_patch("nolock"), tree, 19)
    assert "LockSharedObject(" not in (tree / "src/backend/commands/async.c").read_text()


@pytest.mark.slow
@pytest.mark.compiles
@SOURCES
def test_targeted_wakeup_survives_a_full_channel_map(source):
    (build,) = provide_builds(parse_specs(["signal-dedup+targeted-wakeup"]), source, assertions=True)
    with (
        start_cluster(build, {}, 10) as cluster,
        psycopg.connect(cluster.conninfo, autocommit=True) as listener,
        psycopg.connect(cluster.conninfo, autocommit=True) as notifier,
    ):
        listener.execute("".join(f"LISTEN c{number};" for number in range(9000)))
        for channel in ("c0", "c8999"):
            notifier.execute(f"NOTIFY {channel}")
            assert [notification.channel for notification in listener.notifies(timeout=60, stop_after=1)] == [channel]


def files_that_the_patches_change(release):
    changed = [f"*/{name}" for name in ("async.[ch]", "ipc/procsignal.c", "transam/xact.c", "transam/xlog.c")]
    tarball = release_tarball(release)
    unpack = ["tar", "-xf", tarball, "--strip-components=1", "--wildcards", *changed]
    return cache.entry(
        "excerpts", cache.key(tarball.name, changed), lambda into: subprocess.check_call(unpack, cwd=into)
    )


@pytest.mark.compiles
@pytest.mark.parametrize("release", ["13", "15", "17", "18"])
def test_every_shipped_patch_applies_without_fuzz(release, tmp_path):
    stock = files_that_the_patches_change(release)
    for name in shipped_names():
        tree = shutil.copytree(stock, tmp_path / name)
        if (name, release) == ("notify-through-wal", "13"):
            with pytest.raises(BuildFailed, match="it is written for 15 to 18"):
                apply_patch(shipped_patch(name), tree, 13)
            continue
        apply_patch(shipped_patch(name), tree, int(release))
        assert subprocess.run(["diff", "-rq", stock, tree], capture_output=True).returncode == 1


@pytest.mark.compiles
@pytest.mark.parametrize("release", ["15", "17", "18"])
def test_signal_dedup_fits_earlier_minor_releases(release, tmp_path):
    """Minor releases of 2026 put a paragraph into ProcSignalInit, right after a line that the patch changes."""
    tree = shutil.copytree(files_that_the_patches_change(release), tmp_path / "tree")
    source = tree / "src/backend/storage/ipc/procsignal.c"
    source.write_text(re.sub(r"\t/\*\n\t \* Publish the PID.*?\n\n", "", source.read_text(), flags=re.DOTALL))
    apply_patch(shipped_patch("signal-dedup"), tree, int(release))
    assert "pss_signalFlags" not in source.read_text().partition("\nProcSignalInit")[2]


@pytest.mark.slow
@pytest.mark.compiles
@pytest.mark.tracing
@SOURCES
def test_attach_finds_a_stuck_listener_that_is_signalled_only_once(source, tmp_path):
    (build,) = provide_builds(parse_specs(["signal-dedup+targeted-wakeup"]), source, assertions=True)
    with server(build.bindir.parent) as target, Stage(target) as stage:
        stuck = stage.session("forgetful", "LISTEN jobs", "BEGIN", "SELECT 1")
        stage.sql("NOTIFY jobs")
        stage.load("sender", "NOTIFY jobs", 1, "-R", "50")
        result = watch(target.dsn, tmp_path / "run", "timing", seconds=4)
        (finding,) = [finding for finding in result["findings"] if finding["id"] == "stalled-listener"]
        assert [session["pid"] for session in finding["sessions"]] == [stuck.info.backend_pid]


@pytest.mark.server
def test_a_stress_with_no_time_still_runs_the_minimum_of_rounds():
    arguments = [f"system={system_prefix()}", "--only", "delivery", "--time", 0.1]
    deliveries = re.search(r"0 in ([\d,]+) deliveries", pgdrill("check", *arguments).stdout)[1]
    assert int(deliveries.replace(",", "")) > 3000
