"""A lock that a build did not name is missing there, and not zero."""

from pgdrill.instruments.locks.summary import Lock
from pgdrill.instruments.locks.tables import lock_sections
from pgdrill.instruments.result import Result
from pgdrill.instruments.waits.summary import Waits, WaitShare


def result_with(build, *names):
    figures = {"acquires_per_notify": 1, "waits_per_notify": 0, "wait_us": 0, "hold_us": 2}
    locks = [Lock(name=name, callers=[], **figures) for name in names]
    return Result(scenario="s", build=build, params={}, parts={"locks": locks, "waits": Waits()})


def test_only_a_build_with_every_name_can_be_said_not_to_take_a_lock():
    results = [result_with("old", "NotifyQueue"), result_with("named", "XidGen"), result_with("new", "tranche 27")]
    [section] = lock_sections(results)
    [table] = [table for table in section.tables if table.title.startswith("LWLocks by build")]
    taken = {(name, build): count for name, build, count, *_ in table.rows}
    assert [taken["NotifyQueue", build] for build in ("old", "named", "new")] == [1, 0, None]
    assert taken["tranche 27", "old"] is None


def test_a_table_of_lwlocks_says_how_the_commit_lock_compares():
    result = result_with("stock", "NotifyQueue")
    result.parts["waits"] = Waits(events=[WaitShare("notifier", "LWLock/NotifyQueue", 0.31)], lock_waiters=28.2)
    [section] = lock_sections([result])
    assert "28 sessions waited for it, and 0.3 for all LWLocks" in " ".join(section.tables[-1].notes)
