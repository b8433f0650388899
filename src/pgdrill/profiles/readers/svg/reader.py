"""From the markup of a flame graph to a profile, with its unit and with what the drawing has lost."""

import math
import re
from collections.abc import Iterator

from pgdrill.profiles.profile import COUNTS, SAMPLES, BadProfile, Divisor, Profile, map_stacks, time_unit
from pgdrill.profiles.readers.folded import without_bcc_marks
from pgdrill.profiles.readers.nested_calls import Call, stacks_of
from pgdrill.profiles.readers.svg.direction import is_reversed
from pgdrill.profiles.readers.svg.frames import Frame, Graph, graph_of, parse_tooltip
from pgdrill.profiles.readers.svg.markup import Drawing, find_drawings
from pgdrill.profiles.readers.svg.nesting import is_sorted, link_frames
from pgdrill.profiles.readers.svg.weights import Weights, weigh

NOT_DRAWN = "[not drawn]"  # the part of the root on which no frame stands

_OWN_LEGEND = re.compile(r"Width: .{1,200}?, (\d[\d,]{0,39}(?:\.\d+)?) in all\.(?: Violet: the kernel\.)? ?(.*)")
_OWN_DIFF_LEGEND = "Red: costs more."
_MAX_SAMPLES = 10_000_000  # Larger totals are sums of periods or of time.


def read_svg(markup: str) -> Profile:
    drawing = _the_flame_graph(find_drawings(markup))
    legend = _OWN_LEGEND.fullmatch(" ".join(drawing.legend))
    graph = graph_of(drawing.boxes)
    if len(units := {frame.tooltip.unit for frame in graph.frames}) > 1:
        raise BadProfile(f"is a flame graph whose frames count different things: {' and '.join(sorted(units)[:2])}")
    weights = weigh(graph, float(legend[1].replace(",", "")) if legend else None)
    unplaced = link_frames(graph)
    stacks = map_stacks(stacks_of(list(_calls(graph.root, weights))), without_bcc_marks)
    profile = Profile(stacks, COUNTS)
    if legend:
        _describe_own_graph(profile, graph.root.tooltip.unit, drawing.texts[0], legend[2], weights)
    else:
        _set_unit(profile, graph.root.tooltip.unit)
    narrowest = min(weight for weight in weights.by_frame.values() if weight)
    if is_reversed(stacks):
        _turn_around(profile, graph, weights, narrowest)
    elif narrowest != 1:  # If a frame of weight 1 was drawn, none was too narrow.
        _tell_of_narrow_frames(profile, graph, weights, narrowest)
    is_rounded = weights.from_widths or (legend is not None and profile.unit not in (SAMPLES, COUNTS))
    if is_rounded or not _may_be_samples(profile):
        profile.assumed_sample_weight = narrowest  # A frame has at least one sample, so this errs on the safe side.
    profile.problems += _problems(graph, weights, unplaced)
    return profile


def _the_flame_graph(drawings: list[Drawing]) -> Drawing:
    if not drawings:
        raise BadProfile(
            "is HTML or XML that holds neither an SVG nor the stacks of perf's flame graph page: "
            "if it shows a flame graph from another file, give that file"
        )
    if any(_OWN_DIFF_LEGEND in " ".join(drawing.legend) for drawing in drawings):
        raise BadProfile("is the SVG of `pgdrill diff`, whose widths are those of neither side: give its two profiles")
    if not drawings[-1].is_closed:
        raise BadProfile("is an SVG that is cut short, so any of its frames may be missing")
    graphs = [drawing for drawing in drawings if any(parse_tooltip(box.tooltip) for box in drawing.boxes)]
    if len(graphs) > 1:
        raise BadProfile(f"holds {len(graphs)} flame graphs: save each as a file of its own")
    if graphs:
        return graphs[0]
    if any(text.startswith("ERROR: No valid input") for text in drawings[0].texts):
        raise BadProfile("is the SVG that is drawn in place of a flame graph when there are no stacks")
    raise BadProfile(
        "is an SVG, but not a flame graph from flamegraph.pl or inferno: "
        "no box has a tooltip such as `main (12 samples, 3.45%)`"
    )


def _calls(root: Frame, weights: Weights) -> Iterator[Call]:
    yield Call(0, NOT_DRAWN, weights.own(root))
    pending = [(0, frame) for frame in root.callees]
    while pending:
        depth, frame = pending.pop()
        yield Call(depth, frame.tooltip.name, weights.own(frame))
        pending += [(depth + 1, callee) for callee in frame.callees]


def _set_unit(profile: Profile, count_name: str) -> None:
    if count_name == SAMPLES:
        profile.notes.append(
            'A flame graph calls its weights "samples" unless it is told otherwise, even if they are cycles or time.'
        )
    elif count_name.strip():
        profile.unit = time_unit(count_name) or count_name


def _describe_own_graph(profile: Profile, unit: str, heading: str, remarks: str, weights: Weights) -> None:
    """Take over what pgdrill wrote on a graph. Unlike other tools, it says "samples" only of samples."""
    profile.unit, _, per = unit.partition(" per ")
    profile.per = Divisor(1, per) if per else None
    profile.off_cpu = heading.endswith(", off-CPU")
    profile.under_lock = heading.endswith(", under the commit lock")
    if unit == SAMPLES and not weights.from_widths:
        profile.samples = round(profile.total)
    if remarks:
        profile.notes.append(f"The graph says: {remarks}")


def _turn_around(profile: Profile, graph: Graph, weights: Weights, narrowest: float) -> None:
    if narrowest != 1 and any(weights.own(frame) for frame in graph.frames if frame.callees):
        raise BadProfile(
            "is a flame graph drawn with --reverse, which lacks the callers that were too narrow to draw: "
            "give the folded stacks, or a graph drawn without --reverse"
        )
    profile.stacks = map_stacks(profile.stacks, lambda stack: stack[::-1])
    profile.problems.append("This graph was drawn with --reverse, so its stacks are turned around.")


def _tell_of_narrow_frames(profile: Profile, graph: Graph, weights: Weights, narrowest: float) -> None:
    """Warn if frames were surely left out. A caller's own weight lies left of its callees, so other gaps show that."""

    def has_gap(frame: Frame) -> bool:
        covered = sum(callee.width for callee in frame.callees)
        return frame.right - frame.callees[0].left - covered > graph.resolution * len(frame.callees)

    share = f"{100 * narrowest / weights.by_frame[graph.root]:.2g}%"
    text = f"Calls that were too narrow to draw count as their caller's own cost. Each is under {share} of the total."
    is_sure = is_sorted(graph) and any(has_gap(frame) for frame in graph.frames if frame.callees)
    (profile.problems if is_sure else profile.notes).append(text)


def _may_be_samples(profile: Profile) -> bool:
    """Tell whether the weights can be numbers of samples, or those times one period."""
    weights = profile.stacks.values()
    if not all(isinstance(weight, int) for weight in weights):
        return False
    return profile.total <= _MAX_SAMPLES * math.gcd(*map(int, weights))


def _problems(graph: Graph, weights: Weights, unplaced: list[Frame]) -> Iterator[str]:
    if any(frame.tooltip.is_differential for frame in graph.frames):
        yield "This is a differential flame graph. Only its second profile is read, which is the one its widths show."
    if weights.from_widths:
        yield "The figures in this graph are rounded, so the weights are measured from the widths of its frames."
    if unplaced:
        yield (
            f"Frames that are too narrow to tell which caller they stand on: {len(unplaced):,}. "
            "Each counts as its caller's own cost."
        )
    if weights.own(graph.root):
        share = weights.own(graph.root) / weights.by_frame[graph.root]
        yield f"{100 * share:.2g}% of the graph has no frame, and is shown as {NOT_DRAWN}."
