"""Hosts side by side."""

from pgdrill.benchmark.results import BenchmarkResult
from pgdrill.benchmark.summary import BenchmarkSummary
from pgdrill.instruments.host.machine import describe_host
from pgdrill.instruments.result import Estimate
from pgdrill.output.benchmark.overview import hosts_table
from pgdrill.output.environment import by_host
from pgdrill.runs.schema import BuildInfo, Manifest, Notice, Part


def test_a_doubtful_figure_is_marked_on_its_own_host():
    def result(host, *warnings):
        return BenchmarkResult(
            scenario="1x1", build="a", params={"host": host}, tps=Estimate(5.0), warnings=list(warnings)
        )

    results = [result("one"), result("two", Notice("lost-notifications", "Some were lost."))]
    table = hosts_table(BenchmarkSummary(results=results, comparisons=[], hosts=["one", "two"]))
    assert table.rows == [["1x1", "a", 5.0, 5.0, "!"]]
    assert "marked !" in table.notes[0]


def test_a_host_with_two_parts_has_the_builds_of_both():
    host = describe_host()
    old, new = (BuildInfo(name="a", version=version, major=15, source="") for version in ("15.1", "15.2"))
    parts = [
        Part(name="one", scenarios=[], folder="", host=host, builds=builds) for builds in ([old], [old, new], [new])
    ]
    manifest = Manifest(kind="collect", pgdrill="", started="", command=[], host=host, parts=parts)
    assert by_host(manifest)["one"].builds == [old, new]
