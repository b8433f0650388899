"""What is read of a live server: its list of listeners, and the verb and channel of a statement."""

import json
import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.attach import server
from support.programs import FIXTURES

from pgdrill.instruments.sessions.activity import read_activity
from pgdrill.postgres.servers.listened_channels import read_list
from pgdrill.postgres.servers.listener_positions import detect_queue_layout, parse_listener_list
from pgdrill.postgres.servers.login import Login
from pgdrill.postgres.versions import QUEUE_LAYOUTS

PAGE = 8192
# tests/record_listener_lists.py took these from real servers.
LISTS = {path.stem: json.loads(path.read_text()) for path in sorted((FIXTURES / "listener-lists").iterdir())}


def test_every_release_with_a_layout_has_been_recorded():
    assert {str(major) for major in QUEUE_LAYOUTS} <= LISTS.keys()


@pytest.mark.parametrize("name", LISTS)
def test_a_real_list_says_how_far_behind_each_listener_is(name):
    recorded = LISTS[name]
    memory, behind = bytes.fromhex(recorded["memory"]), {int(pid): lag for pid, lag in recorded["behind"].items()}
    assert parse_listener_list(memory, detect_queue_layout(memory, recorded["major"], PAGE), PAGE) == (
        recorded["head"],
        behind,
    )


@pytest.mark.parametrize("name", LISTS)
def test_the_layout_that_an_empty_list_suggests_reads_the_list_once_it_has_listeners(name):
    recorded = LISTS[name]
    empty, memory = bytes.fromhex(recorded["empty"]), bytes.fromhex(recorded["memory"])
    layout = detect_queue_layout(empty, recorded["major"], PAGE)
    assert parse_listener_list(empty, layout, PAGE) == (0, {})
    assert layout == detect_queue_layout(memory, recorded["major"], PAGE)


@pytest.mark.parametrize("state", ["empty", "memory"])
def test_a_list_in_another_layout_is_not_taken_for_one_with_no_listener(state):
    """Early in its development, PostgreSQL 19 still had the list of 18."""
    assert detect_queue_layout(bytes.fromhex(LISTS["18"][state]), 19, PAGE) is None


def test_distances_hold_where_page_numbers_wrap():
    """Before PostgreSQL 17 they wrap after 2**21 pages. The head is on page 4, and listeners on pages 1, 3 and 4."""
    recorded, layout = LISTS["15"], QUEUE_LAYOUTS[15]
    memory = bytearray.fromhex(recorded["memory"])
    for offset in (0, *range(layout.header.size + 12, len(memory), layout.slot.size)):  # of each page number
        page = int.from_bytes(memory[offset : offset + 4], "little")
        memory[offset : offset + 4] = ((page - 4) % 2**21).to_bytes(4, "little")
    head, behind = parse_listener_list(bytes(memory), layout, PAGE)
    assert head == recorded["head"] - 4 * PAGE
    assert sorted(behind.values()) == sorted(recorded["behind"].values())


@given(st.sampled_from(["15", "18"]), st.data())
def test_a_list_that_changes_while_it_is_read_gives_no_listener_that_could_not_be(name, data):
    memory, layout = bytearray.fromhex(LISTS[name]["memory"]), QUEUE_LAYOUTS[int(name)]
    in_use = [offset for offset in range(0, len(memory), 4) if memory[offset : offset + 4] != bytes(4)]
    offset = data.draw(st.sampled_from(in_use))
    memory[offset : offset + 4] = data.draw(st.integers(-2, 9) | st.just(2**30)).to_bytes(4, "little", signed=True)
    if parsed := parse_listener_list(bytes(memory), layout, PAGE):
        assert all(pid > 0 and distance >= 0 for pid, distance in parsed[1].items())


def channel_list(names):
    """Return memory with a pointer at 8 to a List at 16, whose cells begin at 40."""
    first = 40 + 8 * len(names)
    cells = struct.pack(f"={len(names)}Q", *(first + 64 * number for number in range(len(names))))
    header = struct.pack("=8xQiii4xQ", 16, 1, len(names), len(names), 40)
    return bytearray(header + cells + b"".join(name.encode().ljust(64, b"\0") for name in names))


@given(st.lists(st.text("abÄ _", min_size=1, max_size=30), min_size=1, max_size=40), st.data())
def test_a_list_of_channels_is_read_and_a_damaged_one_gives_no_name_that_could_not_be(names, data):
    def read():
        return read_list(lambda address, size: bytes(memory[address : address + size]), 8)

    memory = channel_list(names)
    assert read() == (len(names), names if len(names) <= 16 else names[:8] + names[-8:])
    memory[data.draw(st.integers(0, 60))] = data.draw(st.integers(0, 255))
    if channels := read():
        assert all(channels.names) and len(channels.names) == min(16, channels.total)


@pytest.mark.server
def test_a_row_has_only_a_statements_verb_and_channel():
    statements = {
        "LISTEN Jobs": ("listen", "jobs"),
        '/* app */ listen"A ""b"': ("listen", 'A "b'),
        "SET work_mem = 1000; -- why\nLISTEN late": ("listen", "late"),
        "UNLISTEN *": ("unlisten", ""),
        "NOTIFY jobs, 'SECRET'": ("notify", "jobs"),
        "SELECT pg_notify('it''s', 'SECRET')": ("notify", "it's"),
        "SELECT pg_notify('user_' || 7, 'SECRET')": ("notify", ""),
        "SELECT '; LISTEN SECRET'": ("", ""),
        "SELECT $$; LISTEN SECRET$$": ("", ""),
        "SELECT $$pg_notify('SECRET', 1)$$": ("", ""),
        "SELECT 1 AS listening": ("", ""),
    }
    with server() as target, target.connect() as session, Login(target.dsn).connect() as monitor:
        for statement, expected in statements.items():
            session.execute(statement)
            [row] = [row for row in read_activity(monitor, 15, 0).rows if row.pid == session.info.backend_pid]
            assert row.verb_and_channel() == expected, statement
            assert "SECRET" not in str(row)
