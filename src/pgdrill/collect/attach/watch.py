"""An attach from start to end: connect, locate the server, and capture rounds of windows into a run folder."""

import contextlib
import itertools
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

import psycopg

from pgdrill import __version__
from pgdrill.collect.attach import describe
from pgdrill.collect.attach.census import Census
from pgdrill.collect.attach.connection import Login
from pgdrill.collect.attach.counter import NotifyCounter
from pgdrill.collect.attach.locate import exclusive_cgroup, find_postmaster
from pgdrill.collect.attach.observer import Observer
from pgdrill.collect.attach.schedule import Schedule
from pgdrill.collect.attach.windows import HEAVY_PASSES, TAGS, traced_windows, untraced_window
from pgdrill.collect.collectors.base import Recording
from pgdrill.collect.guarded_sql import Session
from pgdrill.collect.host import describe_host, tool_versions
from pgdrill.collect.lookout import Lookout
from pgdrill.collect.passes import Window, capture
from pgdrill.collect.target import Target
from pgdrill.errors import PgdrillError, Unavailable
from pgdrill.runs.schema import Capture, Cell, Manifest, Notice, ScenarioInfo
from pgdrill.runs.writer import RunWriter, refuse_existing, write_run
from pgdrill.system import progress

CELL = Cell(scenario="attach", build="server")

_SECONDS_PER_SESSION = 0.001  # between looks


def attach(login: Login, seconds: float, passes: Sequence[str], out: Path) -> None:
    refuse_existing(out)
    with contextlib.closing(login.connect()) as session:
        with _server_errors(session):
            target, manifest = _meet(login, session, seconds, passes)
        for name in filter(passes.__contains__, HEAVY_PASSES):
            progress.warn(
                f"the {name} pass {HEAVY_PASSES[name]}, and can halve a busy server's throughput during its windows"
            )
        schedule = Schedule(seconds)
        lookout = Lookout(
            session, schedule.look_interval, queue_interval=schedule.queue_interval, per_session=_SECONDS_PER_SESSION
        )
        with write_run(out, manifest) as writer:
            try:
                with _server_errors(session), lookout.running(), _counter(target, writer) as counter:
                    _watch(target, Observer(Census(session), lookout, counter), schedule, passes, writer)
            except BaseException as error:
                if writer.run.measurements:
                    error.add_note(f"What was finished is kept: see `pgdrill summary {out}`.")
                raise


def _meet(login: Login, session: Session, seconds: float, passes: Sequence[str]) -> tuple[Target, Manifest]:
    build = describe.describe_build(session, CELL.build)
    warnings = describe.sql_limits(session)
    try:
        postmaster = find_postmaster(session)
    except Unavailable as error:
        target = Target(login.connect, build.major, None, unreachable=str(error))
        warnings.append(Notice("sql-only", f"Only SQL could be used, because {error}. The host shown is pgdrill's."))
    else:
        target = Target(login.connect, build.major, postmaster)
        build.build_id = describe.build_id(postmaster)
        warnings += describe.binary_limits(postmaster) if "profile" in passes else []
    return target, Manifest(
        kind="attach",
        pgdrill=__version__,
        started=datetime.now(UTC).isoformat(timespec="seconds"),
        command=["pgdrill", "attach", *login.arguments(), "--time", f"{seconds:g}", "--passes", ",".join(passes)],
        host=describe_host(),
        tools=tool_versions(),
        builds=[build],
        scenarios=[ScenarioInfo(name=CELL.scenario, description="A live server, under its own load.")],
        passes=list(passes),
        settings=describe.read_settings(session),
        warnings=warnings,
    )


@contextlib.contextmanager
def _server_errors(session: Session) -> Iterator[None]:
    try:
        yield
    except psycopg.Error as error:
        said = error.diag.message_primary or str(error).partition("\n")[0]
        what = "the server stopped, restarted or ended pgdrill's session" if session.broken else "the server refused"
        raise PgdrillError(f"{what}: {said}") from None


@contextlib.contextmanager
def _counter(target: Target, writer: RunWriter) -> Iterator[NotifyCounter | Unavailable]:
    counter = NotifyCounter(Recording(target, writer, "", Capture(cell=CELL, pass_name="timing", load=None), 0))
    with counter.resources:
        outcome: NotifyCounter | Unavailable = counter
        try:
            counter.launch()
            counter.wait_ready()
        except Unavailable as error:
            counter.resources.close()
            outcome = error
        yield outcome


def _watch(target: Target, observer: Observer, schedule: Schedule, passes: Sequence[str], writer: RunWriter) -> None:
    def take(window: Window, seconds: float) -> None:
        observer.lookout.check()
        task.update(window.name, advance=time.monotonic() - started - task.done)
        name = f"attach.{next(numbers):03}.{window.name}"
        now = replace(target, cgroup=exclusive_cgroup(target.postmaster)) if target.postmaster else target
        result = capture(window, now, CELL, writer, name, partial(observer.watch, now, seconds), seconds=seconds)
        if now.cgroup and now.postmaster and not exclusive_cgroup(now.postmaster):
            text = "Another process joined the server's cgroup during a window, and its CPU time may be counted."
            result.warnings.append(Notice("shared-cgroup", text))
        writer.run.manifest.load_seconds += result.load.seconds if result.load else 0
        writer.add(name, result)

    def leave_out(name: str, reason: str) -> None:
        gap = Capture(cell=CELL, pass_name=name, load=None, not_measured=dict.fromkeys(TAGS[name], reason))
        writer.add(f"attach.000.{name}", gap)

    numbers = itertools.count(1)
    observer.glance()
    for name in filter(lambda name: name not in passes, TAGS):
        leave_out(name, f"attach was not asked for it; add --passes {','.join([*passes, name])}")
    started = time.monotonic()
    with progress.task(f"Watching the server for {schedule.seconds:g} s", schedule.seconds) as task:
        for number in range(1, schedule.rounds + 1):
            for window, seconds in traced_windows(passes, observer, schedule):
                if time.monotonic() - started < schedule.limit:
                    take(window, seconds)
                elif window.pass_name in TAGS:
                    leave_out(window.pass_name, "the host was too busy to get to it in time; give a longer --time")
            for seconds in schedule.untraced(started + schedule.seconds * number / schedule.rounds - time.monotonic()):
                take(untraced_window(observer), seconds)
            if time.monotonic() - started >= schedule.seconds:
                break  # on a saturated host, one round can take the time of several
