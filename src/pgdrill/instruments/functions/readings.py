"""What a run folder stores of a function that `--probe` named."""

from collections.abc import Iterator

from pgdrill.runs.bounds import duration_limits
from pgdrill.runs.schema import Extent, Histogram, Limit, Reading, Role

FUNCTIONS_PASS = "functions"  # `--probe` asks for this pass, and `--passes` does not
_MAX_RECURSION = 100


class FunctionCalls(Reading, kw_only=True, tag="function"):
    name: str
    calls: dict[Role, int]
    times: dict[Role, Histogram]
    probe_us: float | None  # the time that the probe gives an empty function

    def limits(self, extent: Extent) -> Iterator[Limit]:
        for times in self.times.values():
            yield from duration_limits("calls", times, extent, at_once=extent.processes * _MAX_RECURSION)

    def event_count(self) -> int:
        return sum(self.calls.values())
