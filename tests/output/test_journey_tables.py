"""A notification's stages, with the builds side by side."""

from pgdrill.instruments.journey.summary import Journey, Stage
from pgdrill.instruments.journey.tables import journey_sections
from pgdrill.instruments.result import Result
from pgdrill.tables import WIDTH, as_text

FIGURES = ["mean_us", "p50_us", "p99_us", "typical_us", "slow_us", "slowest_us"]


def tables(*builds):
    def result(number, build):
        stage = Stage(name="waiting for the commit lock", **{key: 100.0 * number + n for n, key in enumerate(FIGURES)})
        journey = Journey(total_us=7.0 * number, stages=[stage], followed=1, unmatched=0)
        return Result(scenario="1x1", build=build, params={}, parts={"journey": journey})

    [section] = journey_sections([result(number, build) for number, build in enumerate(builds, 1)])
    return section.tables


def test_two_short_names_share_a_table():
    spread, _ = tables("stock", "nolock")
    assert spread.rows[0][1:] == [100, 101, 102, 200, 201, 202]


def test_more_builds_get_a_table_for_each_figure_that_fits_a_mail():
    split = tables("stock", "nolock", "notify-through-wal")
    assert [table.rows[0][1:] for table in split] == [[100 + n, 200 + n, 300 + n] for n in (0, 1, 2, 0, 5)]
    assert [table.columns[1].key for table in split] == [f"{FIGURES[n]}:stock" for n in (0, 1, 2, 0, 5)]
    assert split[0].rows[1:] == [["all stages", 100, 200, 300], ["the clients measured", 7, 14, 21]]
    assert len(split[1].rows) == 1
    assert max(len(line) for table in split for line in as_text(table).splitlines()) <= WIDTH


def test_the_slowest_are_shown_by_their_mean_and_not_by_one_example():
    def stage(name, mean_us, slow_us, slowest_us):
        return Stage(name, mean_us, p50_us=1, p99_us=1, slowest_us=slowest_us, typical_us=1, slow_us=slow_us)

    def slowest_table(followed):
        stages = [stage("committing", 100, 9000, 200), stage("waiting for a CPU", 10, 10, 910)]
        journey = Journey(total_us=None, stages=stages, followed=followed, unmatched=0)
        [section] = journey_sections([Result(scenario="1x1", build="a", params={}, parts={"journey": journey})])
        return section.tables[-1]

    table = slowest_table(followed=5000)
    assert table.rows == [["committing", 100, 200], ["waiting for a CPU", 10, 910], ["all stages", 110, 1110]]
    assert table.notes[-1] == "On a, 90% of their extra time is in one stage: waiting for a CPU."
    assert "may be untypical" in slowest_table(followed=90).notes[-1]
