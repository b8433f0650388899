"""A live server and its host over clock time, as panels on one time axis.

Matplotlib would take half a second of CPU time to load and as long again to draw this. An attach runs beside the
server and may use about two seconds in all, so the lines are placed here and a template writes the SVG.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from pgdrill.live.activity.timeline import Series, Timeline
from pgdrill.live.incident.span import Incident
from pgdrill.output.chart import INK, MUTED, PAPER, RULE, Chart, build_colour
from pgdrill.runs.names import clock

_TITLE = "The server over time"
_LEFT, _PLOT_WIDTH, _TOP = 70, 960, 88  # pixels, like the next three
_PLOT_HEIGHT, _PANEL_HEIGHT, _LEGEND_HEIGHT = 56, 94, 24
_TICK_SECONDS = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800)
_MAX_TICKS = 8
_MEGABYTE = 1 << 20

Lines = dict[str, list[Series]]  # the unbroken stretches of each line, by its name


@dataclass(frozen=True)
class _Panel:
    title: str
    top: float
    highest: str  # the label of its upper edge
    paths: dict[str, str]  # SVG's path data, by the line's name


def timeline_chart(timeline: Timeline, incident: Incident | None = None) -> Chart:
    """Draw the panels. The time before an incident is shaded, since no figure or finding covers it."""
    shown = {title: lines for title, lines in _panels(timeline) if any(value for _, value in _points(lines))}
    shown = {"sessions waiting": _waiters(timeline)} | shown
    times = [at for lines in shown.values() for at, _ in _points(lines)]
    start, seconds = min(times), max(times) - min(times) or 1

    def x(at: float) -> float:
        return _LEFT + _PLOT_WIDTH * (at - start) / seconds

    panels, first_top = [], _TOP + (_LEGEND_HEIGHT if incident else 0)
    for position, (title, lines) in enumerate(shown.items()):
        top, highest = first_top + position * _PANEL_HEIGHT, _round_up(max(value for _, value in _points(lines)))
        paths = {
            name: "".join(
                "M" + "L".join(f"{x(at):.1f} {top + _PLOT_HEIGHT * (1 - value / highest):.1f}" for at, value in stretch)
                for stretch in stretches
            )
            for name, stretches in lines.items()
            if any(stretches)
        }
        panels.append(_Panel(title, top, f"{highest:,.6f}".rstrip("0").rstrip("."), paths))
    step = next((step for step in _TICK_SECONDS if seconds / step <= _MAX_TICKS), math.ceil(seconds / _MAX_TICKS))
    ticks = range(math.ceil(start / step) * step, math.floor(start + seconds) + 1, step)
    loader = FileSystemLoader(Path(__file__).parent)
    templates = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    svg = templates.get_template("timeline.svg.j2").render(
        title=_TITLE,
        panels=panels,
        ticks={clock(tick): round(x(tick), 1) for tick in ticks},
        onset=round(x(incident.start), 1) if incident else None,
        trigger=round(x(min(incident.triggered_at, start + seconds)), 1) if incident else None,
        left=_LEFT,
        right=_LEFT + _PLOT_WIDTH,
        plot_height=_PLOT_HEIGHT,
        colour=build_colour,
        colours={"ink": INK, "muted": MUTED, "rule": RULE, "paper": PAPER},
    )
    return Chart("timeline", _TITLE, svg)


def _waiters(timeline: Timeline) -> Lines:
    return {"for the commit lock": [timeline.lock_waiters], "for other locks": [timeline.other_waiters]}


def _panels(timeline: Timeline) -> Iterator[tuple[str, Lines]]:
    def host(name: str, scale: float = 1) -> list[Series]:
        return [[(at, scale * value) for at, value in timeline.host.get(name, [])]]

    edges = timeline.notifies_per_second
    yield "NOTIFY a second, while it was counted", {"": [edges[index : index + 2] for index in range(0, len(edges), 2)]}
    yield "notification queue, % full", {"": [[(at, 100 * usage) for at, usage in timeline.queue_usage]]}
    users = {"server": "server", "its clients": "clients", "other programs": "other_programs", "steal": "steal"}
    yield "CPUs, % used", {label: host(name, 100) for label, name in users.items()}
    yield "server processes waiting for a CPU", {"": host("cpu_queue")}
    stalls = {"for a CPU": "cpu_pressure", "for I/O": "io_pressure", "for memory": "memory_pressure"}
    stalls |= {"by the CPU quota": "throttled"}
    yield "stalled, % of the time", {label: host(name, 100) for label, name in stalls.items()}
    yield "WAL's disk", {"ms for a write": host("disk_write_ms"), "requests in its queue": host("disk_queue")}
    yield "limit on the WAL's disk, % used", {"": host("disk_limit_used", 100)}
    yield "checkpoints", {"": [timeline.checkpoints]}
    yield "new connections a second", {"": [timeline.connections_per_second]}
    yield "major page faults a second", {"": host("major_faults_per_second")}
    available, swapped = host("available_bytes", 1 / _MEGABYTE), host("swapped_bytes_per_second", 1 / _MEGABYTE)
    yield "memory available, MB", {"": available}
    yield "swapped, MB a second", {"": swapped}


def _points(lines: Lines) -> Series:
    return [point for stretches in lines.values() for stretch in stretches for point in stretch]


def _round_up(value: float) -> float:
    """Return the next of 1, 2, 5, 10, 20 and so on. A value that is barely above one of them is drawn over its edge."""
    if value <= 0:
        return 1
    power = 10.0 ** math.floor(math.log10(value))
    return next(power * factor for factor in (1, 2, 5, 10) if 1.05 * power * factor >= value)
