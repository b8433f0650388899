"""What hosts are sent, and which gets what."""

import subprocess

import pytest
from support.builds import ASYNC, HEADER, open_workshop
from support.programs import pgdrill

from pgdrill.benchmark.hosts.job import Job, parse_host_specs
from pgdrill.benchmark.hosts.run import plan_parts
from pgdrill.benchmark.loads.script import load_scenario


def test_a_checkouts_commits_and_a_patch_become_the_same_builds_there(monkeypatch, tmp_path):
    with open_workshop() as shop:
        shop.git("init", "-q")
        shop.commit(ASYNC, "", "")
        shop.commit(ASYNC, "return 1", "return 2")
        shop.patch("a patch.diff", HEADER, "10", "20")
        monkeypatch.chdir(shop.root)
        monkeypatch.setenv("PGDRILL_CACHE", str(shop.cache))
        specs = parse_host_specs(["old=git:HEAD~1", "new=git:HEAD+a patch.diff", "stock"])
        job = Job([load_scenario("1x1")], {}, specs, "source", [], may_install=False)
        job.prepare(tmp_path)
        job.pack(["1x1"], 7, tmp_path / "job.tar")
        unpacked = shop.root / "there"
        unpacked.mkdir()
        subprocess.run(["tar", "-xf", tmp_path / "job.tar", "-C", unpacked], check=True)
        arguments = (unpacked / "arguments").read_text().split("\0")
        shop.root = unpacked / f"files{(unpacked / 'start').read_text()}"
        builds = [word.removeprefix("--build=") for word in arguments if word.startswith(("--build=", "--source="))]
        assert shop.answers(*builds, source=None) == ["1 10", "2 20", "2 10"]


def test_scenarios_are_repeated_or_dealt_out():
    def plan(old, hosts, share):
        return [(part.name, part.scenarios) for part in plan_parts(old, hosts, ["x", "y", "z"], share=share)]

    assert plan([], "ab", False) == [("a", ["x", "y", "z"]), ("b", ["x", "y", "z"])]
    assert plan([], "ab", True) == [("a", ["x", "z"]), ("b", ["y"])]
    assert plan([], "abcd", True) == [("a", ["x"]), ("b", ["y"]), ("c", ["z"])]
    old = plan_parts([], "ab", ["x", "y", "z"], share=True)
    old[1].complete = True
    assert plan(old, "c", True) == [("b", ["y"]), ("c", ["x", "z"])]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "does not exist"),
        (b"", "names no host"),
        (b"[open\n", "names no host"),
        (b"\xff\xfea\0\n\0", "plain UTF-8"),
    ],
)
def test_a_bad_inventory_is_named(tmp_path, content, message):
    if content is not None:
        (tmp_path / "hosts").write_bytes(content)
    assert message in pgdrill("collect", "--hosts=hosts", "--out=run", cwd=tmp_path, status=2).stderr
    assert not (tmp_path / "run").exists()
