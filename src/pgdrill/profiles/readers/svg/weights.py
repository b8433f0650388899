"""The weight of each frame: the figure in its tooltip or, where that was rounded, what its width stands for."""

import math
from typing import NamedTuple

from pgdrill.profiles.profile import BadProfile
from pgdrill.profiles.readers.svg.frames import Frame, Graph


class Weights(NamedTuple):
    by_frame: dict[Frame, float]  # with all that the frame calls
    from_widths: bool
    decimals: int = 9

    def own(self, frame: Frame) -> float:
        """Return a frame's weight without that of its callees, which rounding can make a little larger than it."""
        return max(0, round(self.by_frame[frame] - sum(self.by_frame[call] for call in frame.callees), self.decimals))


def weigh(graph: Graph, total: float | None) -> Weights:
    """Weigh the frames. `total` is given for pgdrill's graphs, whose tooltips are rounded to their sampling error."""
    root = graph.root
    step = (total or root.tooltip.weight) / root.width  # the weight of one step of width
    if not step:
        raise BadProfile("is a flame graph whose weights were all rounded to 0")
    tolerance = 2 * step * graph.resolution + 1e-12 * root.tooltip.weight
    errors = {frame: abs(frame.tooltip.weight - frame.width * step) for frame in graph.frames}
    worst = max(errors, key=lambda frame: errors[frame])
    if errors[worst] <= tolerance:
        return Weights({frame: frame.tooltip.weight for frame in errors}, from_widths=False)
    # --factor and fractional weights leave a frame's figure, and the root's, off by up to a half each.
    if total is None and errors[worst] > tolerance + 1:
        raise BadProfile(f"is a flame graph in which the width of {worst.tooltip.name[:60]} does not match its weight")
    decimals = max(0, 1 - math.floor(math.log10(step * max(graph.resolution, 1))))
    return Weights({frame: frame.width * step for frame in errors}, from_widths=True, decimals=decimals)
