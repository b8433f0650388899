"""A statement's shape shows no literal, and names and strings reach the server as they are."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.attach import server

from pgdrill.postgres.sql_code import Code
from pgdrill.postgres.sql_text import dollar_quote, quote_name, quote_string, shape

TRICKY = st.text("'\"\\$ -/*;\né€e", max_size=6)


@st.composite
def secrets(draw):
    """Return a literal or a comment that holds the word SECRET between awkward characters."""
    text = f"{draw(TRICKY)}SECRET{draw(TRICKY)}"
    backslashed = text.replace("\\", "\\\\").replace("'", "\\'")
    comment = text.replace("*", "").replace("/", "")
    forms = [
        "'" + text.replace("'", "''") + "'",
        f"E'{backslashed}'",
        f"'{backslashed}'",  # with standard_conforming_strings = off
        f"$q${text}$q$",
        f"/* {comment} */",
        f"/* /* {comment} */ {comment} */",
        "-- " + text.replace("\n", "") + "\n",
    ]
    return draw(st.sampled_from(forms))


@given(st.lists(secrets() | st.sampled_from(['"it\'s"', "a€$$", "$1", "f(", "1e5"]), max_size=5), st.data())
def test_no_literal_shows_wherever_the_statement_is_cut(parts, data):
    statement = " ".join(["SELECT", *parts])
    assert "SEC" not in shape(statement[: data.draw(st.integers(0, len(statement)))])


@pytest.mark.parametrize(
    ("statement", "expected"),
    [
        ("/* app */ SELECT\n  pg_notify('a', $1)", "SELECT pg_notify(?, $1)"),
        ("NOTIFY \"Jobs\", 'x'", 'NOTIFY "Jobs", ?'),
        ("INSERT INTO t1 VALUES (1, 'a'), (2, 'b'), (3.5, x'ff')", "INSERT INTO t1 VALUES (?, ?)"),
        ("DELETE FROM t WHERE id IN (1, 2, 3, 4, 5)", "DELETE FROM t WHERE id IN (?, ...)"),
        ("SELECT 'cut sho", "SELECT ..."),
    ],
)
def test_shapes(statement, expected):
    assert shape(statement) == expected


@given(
    st.text(max_size=60)
    | st.lists(st.sampled_from(["pg_notify", "(", ")", "||", "x", "notify", ";", "update"])).map(" ".join)
)
def test_any_text_can_be_read_as_code(text):
    code = Code(text)
    assert all(channel.text or not channel.is_whole for channel in code.channels())
    assert all(name for _, name in code.called_functions())
    assert not list(code.written_tables()) or code.has_other_work


@pytest.mark.server
def test_quoted_text_reaches_the_server_unchanged():
    texts = ['a"b', "it's", "back\\slash", "line\nbreak\\", "\x1b[31m", "€ \u202e", "$body$", "$body", "%s", "select"]
    with server() as target, target.connect() as session:
        for setting in ("off", "on"):
            session.execute(f"SET standard_conforming_strings = {setting}")
            for text in texts:
                cursor = session.execute(f"SELECT {quote_string(text)} AS {quote_name(text)}, {dollar_quote(text)}")
                assert (cursor.description[0].name, *cursor.fetchone()) == (text, text, text)
