"""Lay out a watch's screen, to fit its terminal."""

import textwrap
import time
from collections.abc import Sequence

from rich.cells import set_cell_size
from rich.text import Text

from pgdrill.instruments.result import Finding
from pgdrill.live.activity.queue import queue_percent
from pgdrill.live.activity.traffic import Listener
from pgdrill.live.headroom import ceiling_at
from pgdrill.live.summary import LiveSummary
from pgdrill.live.watch.history import Status
from pgdrill.live.wording import LIMIT_NAMES, join_names, rounded
from pgdrill.runs.names import clock
from pgdrill.system.text import printable

_STYLES = {"info": "bold", "warning": "bold yellow", "critical": "bold red"}
_LABEL_WIDTH = 10
_MIN_LISTENER_ROWS = 3

Line = tuple[str, str]  # its text and its style


def lay_out(status: Status | None, message: str, width: int, height: int) -> Text:
    title = f"pgdrill watch, {clock(time.time())} UTC".ljust(width - len("q quits")) + "q quits"
    lines: list[Line] = [(title, "reverse")]
    lines += _body(status, width, height - 2) if status else [("Waiting for the server's samples.", "")]
    lines = [*(lines + [("", "")] * height)[: height - 1], (_without_middle(message, width), "dim")]
    texts = [Text(printable(text), style) for text, style in lines]
    for text in texts:
        text.truncate(width, overflow="ellipsis")
    return Text("\n", no_wrap=True).join(texts)


def _without_middle(message: str, width: int) -> str:
    """A message may end with an incident's name, which matters more than its folder."""
    return message if len(message) <= width else f"{message[: width // 2]}...{message[width // 2 + 3 - width :]}"


def _body(status: Status, width: int, height: int) -> list[Line]:
    summary = status.recent
    figures = {
        "Load": _load(summary),
        "Headroom": _headroom(status.whole),
        "Lock": _lock_queue(summary),
        "Holder": _holder(summary),
    }
    top: list[Line] = [(label.ljust(_LABEL_WIDTH) + text, "") for label, text in figures.items()]
    listeners = _listeners(summary.result.listeners, summary.view.all_listeners_known, width, height)
    room = height - len(top) - 2
    findings = _findings(summary, width, room - min(len(listeners), 1 + _MIN_LISTENER_ROWS))
    return [*top, ("", ""), *findings, ("", ""), *listeners[: max(0, room - len(findings))]]


def _load(summary: LiveSummary) -> str:
    commits, queue, host = summary.figures.commits_per_second, summary.view.queue, summary.view.host
    parts = ["commits unknown" if commits is None else f"{commits:,.0f} commits a second"]
    parts += [f"queue {queue_percent(queue.last)} full"] if queue else []
    parts += [f"server {host.cpu.server / host.cpu.cpus:.0%} of the CPUs"] if host else []
    return ", ".join(parts)


def _headroom(summary: LiveSummary) -> str:
    headroom = summary.result.headroom
    if not (headroom.limit and headroom.used):
        return f"no figure: {summary.result.not_measured.get('headroom')}"
    text = f"{LIMIT_NAMES[headroom.limit]}, {headroom.used:.0%} used"
    ceiling = ceiling_at(headroom, summary.figures.commits_per_second)
    if ceiling.low and ceiling.high:
        text += f"; ceiling {rounded(ceiling.low)} to {rounded(ceiling.high)} commits a second"
    return text


def _lock_queue(summary: LiveSummary) -> str:
    waiters = [int(count) for _, count in summary.view.timeline.lock_waiters]
    if not waiters:
        return "not sampled"
    seconds = (summary.view.end or 0) - (summary.view.start or 0)
    if not any(waiters):
        return f"nobody was seen waiting for the commit lock in the last {seconds:.0f} s"
    return f"{waiters[-1]:,} waiting for the commit lock, and up to {max(waiters):,} in the last {seconds:.0f} s"


def _holder(summary: LiveSummary) -> str:
    """The lock changes hands many times between two samples, so this is the session that was found with it most."""
    if not summary.view.holders:
        return "none seen"
    holder, others = summary.view.holders[0], len(summary.view.holders) - 1
    application = f' of "{holder.application}"' if holder.application else ""
    return f"pid {holder.pid}{application}, in {holder.event}" + (f"; {others} others in turn" if others else "")


def _findings(summary: LiveSummary, width: int, height: int) -> list[Line]:
    """Give each finding a heading, and then as much of the texts as fits, beginning with the worst finding's."""
    findings = summary.result.findings
    lines: list[Line] = []
    if not summary.result.harmful_findings:
        lines += [
            (line, "bold" if summary.answer.blind else "bold green") for line in _wrap(summary.answer.text, width)
        ]
    for number, finding in enumerate(findings):
        spare = height - len(lines) - (len(findings) - number)
        lines.append((_heading(finding), _STYLES[finding.severity]))
        if finding.severity != "info" and spare >= 2:
            fix = _wrap(f"Fix: {finding.fix}", width, "  ", max_lines=max(1, spare // 2))
            lines += [(line, "") for line in _wrap(finding.problem, width, "  ", max_lines=spare - len(fix)) + fix]
    return lines[: max(0, height)]


def _heading(finding: Finding) -> str:
    names = dict.fromkeys([*(who.label for who in finding.sessions if who.label), *finding.programs])
    culprits = [join_names(list(names))] if names else []
    culprits += [f"{source.kind} {source.name}" for source in finding.sources[:1] if source.kind != "statement"]
    return f"{finding.severity.upper()} {finding.id}" + (f": {', '.join(culprits)}" if culprits else "")


def _wrap(text: str, width: int, indent: str = "", max_lines: int | None = None) -> list[str]:
    lines = textwrap.wrap(printable(text), max(width, 20) - len(indent), max_lines=max_lines, placeholder=" ...")
    return [indent + line for line in lines]


def _listeners(listeners: Sequence[Listener], are_all_known: bool, width: int, height: int) -> list[Line]:
    seen = "" if are_all_known else " seen"
    if not listeners:
        return [(f"No listeners{seen}.", "")]
    rows = [("pid", f"{len(listeners):,} listening{seen}, latest first", "channels", "late s", "behind kB")]
    for listener in listeners[:height]:
        late = "" if listener.late_seconds is None else f"{listener.late_seconds:,.1f}"
        behind = "" if listener.behind_bytes is None else f"{listener.behind_bytes / 1000:,.0f}"
        name = listener.application or listener.program or f"user {listener.user}"
        rows.append((str(listener.pid), name, ", ".join(listener.channels), late, behind))
    name_width = max(10, (width - 29) * 3 // 5)
    channel_width = max(8, width - 29 - name_width)
    lines = [
        f"{pid:>8} {_cell(name, name_width)} {_cell(channels, channel_width)} {late:>7} {behind:>10}"
        for pid, name, channels, late, behind in rows
    ]
    return [(lines[0], "reverse"), *((line, "") for line in lines[1:])]


def _cell(text: str, width: int) -> str:
    return set_cell_size(printable(text), width)
