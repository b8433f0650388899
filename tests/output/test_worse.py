"""A verdict of `worse` is part of the answer, wherever that is given."""

import pytest
from support.made_up_runs import add_blocks, made_up_run, steady
from support.programs import pgdrill

from pgdrill.instruments.registry import open_run
from pgdrill.output.summary import closing_text
from pgdrill.summaries import summarize
from pgdrill.tables import Format


def run_with_more_cpu(folder, rate, scenarios=("mine",)):
    """nolock takes 6.4 times the CPU time of stock, which does 1,000 tps."""
    with made_up_run(folder) as writer:
        for scenario in scenarios:
            loads = {"stock": steady(*[1000] * 4, cpu_us=50), "nolock": steady(*[rate] * 4, cpu_us=320)}
            add_blocks(writer, scenario, {}, loads)
    return open_run(folder)


def before(text, heading):
    assert heading in text
    return " ".join(text.partition(heading)[0].split())


@pytest.mark.parametrize(
    ("rate", "words"),
    [
        (2000, "is faster than stock, but"),
        (1000, "has the same tps as stock, but is"),
        (500, "is slower than stock, and"),
    ],
)
def test_it_leads_the_summary_the_closing_screen_and_the_mail(tmp_path, rate, words):
    run = run_with_more_cpu(tmp_path / "run", rate)
    sentence = f"mine: nolock {words} worse in CPU time, "
    assert sentence + "6.40 times as long" in before(pgdrill("summary", run.path).stdout, "Throughput, and")
    assert sentence + "6.40 times as long" in before(closing_text(run, summarize(run), Format.TEXT), "What limits")
    assert sentence + "+540.0%" in before(pgdrill("share", run.path).stdout, "Measured on")


def test_the_closing_screen_counts_those_that_it_has_no_room_for(tmp_path):
    run = run_with_more_cpu(tmp_path / "run", 2000, [f"s{number}" for number in range(14)])
    screen = " ".join(closing_text(run, summarize(run), Format.TEXT).split())
    assert screen.count("but worse in") == 10 and "and 4 more" in screen
    assert pgdrill("summary", run.path).stdout.count("is faster than") == 14
