"""The made-up report that the tests of the page share."""

import pytest
from support.made_up_runs import add_blocks, add_stacks, made_up_run, steady
from support.report_pages import COMMIT, NOLOCK, STOCK, publish

from pgdrill.runs.schema import Notice, Patch, ScenarioInfo


@pytest.fixture(scope="session")
def report(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    with made_up_run(folder, command=["pgdrill", "collect", "--set", "a=b c"]) as writer:
        writer.run.manifest.scenarios = [ScenarioInfo(name="100x1", description="100 notifiers, one listener.")]
        writer.run.manifest.builds[1].patches = [Patch("nolock", "0")]
        add_blocks(
            writer,
            "100x1",
            {},
            {
                "stock": steady(*[900, 910] * 3, cpu_us=sum(STOCK.values())),
                "nolock": steady(*[1805, 1815] * 3, cpu_us=sum(NOLOCK.values())),
            },
        )
        add_stacks(writer, "100x1", "stock", STOCK)
        add_stacks(writer, "100x1", "nolock", NOLOCK, warnings=[Notice("lost-samples", "perf lost 9% of samples.")])
        add_stacks(writer, "100x1", "stock", {f"{COMMIT};ProcSleep": 9000}, off_cpu=True)
    return publish(folder)
