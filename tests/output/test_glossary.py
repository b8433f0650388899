"""Which words of a text the report takes for terms of the glossary."""

import re

import pytest

from pgdrill.output.report.glossary import PageTerms, entries
from pgdrill.system.paths import GLOSSARY


@pytest.mark.parametrize(
    ("text", "terms"),
    [
        ("Listeners wait for the commit lock, as one listener did.", ["Listeners", "commit lock"]),
        ("delivery p99.9 of kill() and context switches", ["delivery", "p99.9", "kill()", "context switches"]),
        ("Lock/\nobject", ["Lock/\nobject"]),
        ("  wasted", ["wasted"]),
        ("role", ["role"]),
        ("Grant the role, and pass the same messages on.", []),
        ('slow-listener, max_wal_size, flush=host and pg.listener, on channel "listener", with `--pin twin`', []),
        ("li\u017ftener", []),
    ],
)
def test_only_a_word_in_its_glossary_sense_is_explained(text, terms):
    assert re.findall(r"<button[^>]*>([^<]*)", PageTerms().explainer()(text)) == terms


def test_text_stays_text():
    html = PageTerms().explainer()('<i> tps & "<b>" `<u>` \x1b')
    assert re.sub("</?button[^>]*>", "", html) == "&lt;i&gt; tps &amp; &#34;&lt;b&gt;&#34; <code>&lt;u&gt;</code> \\x1b"


def test_every_paragraph_of_the_glossary_is_an_entry_with_an_id_of_its_own():
    _title, *paragraphs = GLOSSARY.read_text().strip().split("\n\n")
    assert len({entry.id for entry in entries().values()}) == len(paragraphs)
