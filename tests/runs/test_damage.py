"""What derives from a damaged file is missing, and never a smaller number."""

import json
import os
import pty
import shutil
import subprocess

import pytest
from support.collect import ids
from support.programs import FIXTURES, PGDRILL, pgdrill

from pgdrill.instruments.cpu.summary import PROFILE
from pgdrill.instruments.registry import open_run
from pgdrill.summaries import summarize


@pytest.fixture
def run(tmp_path):
    return shutil.copytree(FIXTURES / "runs" / "format-1-collect", tmp_path / "run")


@pytest.mark.parametrize(
    "damage",
    [lambda data: b"", lambda data: b"\x00\xff junk\n" * 9, lambda data: data[: data.index(b"\n", len(data) // 3) + 1]],
    ids=["empty", "garbage", "cut-at-a-line-end"],
)
def test_damaged_stacks(run, damage):
    [stacks] = run.glob("stacks/*stock*.cpu.folded")
    stacks.write_bytes(damage(stacks.read_bytes()))
    damaged, whole = summarize(open_run(run)).results
    assert "damaged-profile" in [notice.id for notice in damaged.warnings]
    assert (damaged.part(PROFILE).coverage, damaged.bill.roles["notifier"].costs.cpu_us) == (None, None)
    assert damaged.per_notify.cpu_us > 0 and whole.part(PROFILE).coverage > 0.9
    assert stacks.name in pgdrill("diff", run, status=1).stderr


def test_a_negative_count_and_a_loop_of_links(run):
    negative, looped = sorted(run.glob("measurements/*block*"))[:2]
    negative.write_text(negative.read_text().replace('"transactions":', '"transactions":-'))
    looped.unlink()
    looped.symlink_to(looped.name)
    assert ids(json.loads(pgdrill("summary", run, "--format=json").stdout)["warnings"]) == ["damaged-run"] * 2


@pytest.mark.parametrize("options", [[], ["-o", "/dev/stdout"]])
def test_fold_sends_no_escape_to_a_terminal(options):
    screen, terminal = pty.openpty()
    subprocess.run([*PGDRILL, "fold", "-", *options], input=b"a;\x1b[2Jb 1\n", stdout=terminal, check=True)
    assert os.read(screen, 100).startswith(rb"a;\x1b[2Jb 1")


@pytest.mark.parametrize(("verb", "folder"), [("report", "flamegraphs"), ("share", "share")])
def test_nothing_is_written_through_a_linked_folder(run, tmp_path, verb, folder):
    (tmp_path / "elsewhere").mkdir()
    shutil.rmtree(run / folder, ignore_errors=True)
    (run / folder).symlink_to(tmp_path / "elsewhere")
    assert f"stays inside {run}" in pgdrill(verb, run, status=1).stderr
    assert not list((tmp_path / "elsewhere").iterdir())


def test_a_linked_file_is_replaced_and_its_target_kept(run, tmp_path):
    (tmp_path / "target").write_text("kept")
    (run / "summary.txt").unlink(missing_ok=True)
    (run / "summary.txt").symlink_to(tmp_path / "target")
    pgdrill("report", run)
    assert (tmp_path / "target").read_text() == "kept" and not (run / "summary.txt").is_symlink()
