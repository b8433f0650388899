"""Everything that a run holds about one scenario on one build."""

import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

from msgspec.structs import replace

from pgdrill.instruments.evidence import Evidence, quotient
from pgdrill.instruments.host.busy import describe_usage, is_busy, total_usage
from pgdrill.profiles.profile import Divisor
from pgdrill.runs.loads import total_transactions
from pgdrill.runs.names import workload_label
from pgdrill.runs.reader import Run
from pgdrill.runs.schema import Capture, Cell, Conditions, HostUsage, Load, Slices

_MIN_QUIET_BLOCKS = 2


@dataclass(frozen=True, eq=False)
class BenchmarkEvidence(Evidence):
    blocks: dict[int, Slices]  # without the busy blocks, unless `--allow-busy` was given or too few others remain
    busy_blocks: dict[int, Slices]

    @classmethod
    def of(cls, run: Run, cell: Cell) -> Self:
        blocks = run.blocks(cell)
        busy = {number: block for number, block in blocks.items() if is_busy(block.usage)}
        quiet = {number: block for number, block in blocks.items() if number not in busy}
        if not run.manifest.allow_busy and len(quiet) >= max(_MIN_QUIET_BLOCKS, len(busy)):
            blocks = quiet
        return cls(run, cell, run.captures(cell), blocks, busy)

    @classmethod
    def of_all_cells(cls, run: Run) -> list[Self]:
        return [cls.of(run, cell) for cell in run.cells()]

    def baseline(self) -> Self:
        """Return the evidence of the run's first build on the same workload."""
        return self.of(self.run, replace(self.cell, build=self.run.manifest.builds[0].name))

    @property
    def is_baseline(self) -> bool:
        return self.cell.build == self.run.manifest.builds[0].name

    @property
    def workload(self) -> str:
        return workload_label(self.cell.scenario, self.cell.params)

    @property
    def busy_cause(self) -> str:
        return describe_usage(total_usage([block.usage for block in self.busy_blocks.values() if block.usage]))

    @property
    def rests_on_busy_blocks(self) -> bool:
        return not self.busy_blocks.keys().isdisjoint(self.blocks)

    @property
    def slices(self) -> list[Load]:
        """The loads of the timing pass."""
        return [load for block in self.blocks.values() for load in block.slices]

    @property
    def loads(self) -> list[Load]:
        return self.slices or self.traced

    @property
    def host_usages(self) -> list[HostUsage]:
        return [block.usage for block in self.blocks.values() if block.usage]

    @property
    def conditions(self) -> Conditions:
        """How the load was run. If that changed during the run, this is the slower method."""
        known = [block.conditions for block in self.blocks.values()]
        known += [capture.conditions for capture in self.captures if capture.conditions]
        return max(known, key=lambda how: (how.method == "restarted", how.long_turns), default=Conditions())

    @property
    def block_tps(self) -> dict[int, float]:
        """A block that stalled throughout counts as one transaction. To leave it out would flatter the build."""
        rates = {}
        for number, block in self.blocks.items():
            if (rate := tps(block.slices)) is not None:
                rates[number] = rate or 1 / sum(load.seconds for load in block.slices)
        return rates

    @property
    def untraced_cpu_us(self) -> float | None:
        """Without the timing pass, this comes from the untraced turns between traced windows."""
        between = {capture.block: capture.overhead.untraced for capture in self.captures if capture.overhead}
        used = list(self.block_cpu().values()) or self._cpu_and_units(self.slices or between.values())
        return quotient((cpu * 1e6, count) for cpu, count in used)

    def block_cpu(self, *, per_transaction: bool = False) -> dict[int, tuple[float, float]]:
        """Return each block's CPU seconds and units of work.

        Every restarted slice connects its clients anew, which a long run would not notice. That cost is taken off.
        """
        connecting = [block.connect_only for block in self.blocks.values() if block.connect_only]
        totals = {}
        for number, block in self.blocks.items():
            used = self._cpu_and_units(block.slices, per_transaction)
            if fixed := self._cpu_and_units(
                [block.connect_only] if block.connect_only else connecting, per_transaction
            ):
                fixed_cpu, fixed_units = (statistics.fmean(column) for column in zip(*fixed, strict=True))
                rest = [(cpu - fixed_cpu, count - fixed_units) for cpu, count in used]
                if all(sum(column) > 0 for column in zip(*rest, strict=True)):
                    used = rest
            if used:
                totals[number] = (sum(cpu for cpu, _ in used), sum(count for _, count in used))
        return totals

    def expected_clients(self, capture: Capture) -> int:
        return (capture.load.clients or 0) if capture.load else 0

    def work_done(self, loads: Sequence[Load]) -> Divisor | None:
        counts = [load.notifications for load in loads if load.notifications is not None]
        if len(counts) == len(loads) and sum(counts) > 0:
            return Divisor(sum(counts), "NOTIFY (estimated)" if any(load.estimated for load in loads) else "NOTIFY")
        transactions = total_transactions(loads)
        return Divisor(transactions, "transaction") if transactions else None

    def _cpu_and_units(self, loads: Iterable[Load], per_transaction: bool = False) -> list[tuple[float, float]]:
        pairs = ((load.cpu_seconds, load.transactions if per_transaction else self.units(load)) for load in loads)
        return [(cpu, count) for cpu, count in pairs if cpu is not None and count is not None]


def tps(loads: Sequence[Load]) -> float | None:
    return quotient((load.transactions, load.seconds) for load in loads)
