"""The steps of a bisection. Each is an ordinary run of the good commit against another."""

import dataclasses
import math
from dataclasses import dataclass, field
from pathlib import Path

from pgdrill.benchmark.bisection.history import History
from pgdrill.benchmark.bisection.search import first_bad
from pgdrill.benchmark.comparison.plan import Plan
from pgdrill.benchmark.comparison.run import run_comparison
from pgdrill.benchmark.verdicts.gate import GateDecision, gate_decisions
from pgdrill.benchmark.verdicts.goal import Goal
from pgdrill.benchmark.verdicts.validity import invalid_builds
from pgdrill.errors import BuildMisbehaved, PgdrillError
from pgdrill.instruments.registry import open_run
from pgdrill.postgres.builds.build import BuildFailed
from pgdrill.postgres.builds.provide import provide_builds
from pgdrill.postgres.builds.specs import Spec
from pgdrill.system.progress import say, warn

_SMALLEST = 0.02  # of a regression that is looked for without --gate
ONLY_LOSSES = 0.999  # a limit that leaves speed out, for when --bad loses notifications
_GOOD = "good"
SHORT_ID = 12  # characters of a commit's id


@dataclass
class BisectionStep:
    commit: str
    subject: str
    answer: str
    """good, bad or skipped."""
    sure: bool = True
    metric: str | None = None
    ratio: float | None = None
    low: float | None = None
    high: float | None = None
    blocks: int | None = None
    run: str | None = None
    invalid: bool = False
    """Whether it is bad because it loses or duplicates notifications."""


@dataclass
class Bisection:
    history: History
    good: str
    plan: Plan
    """Less its builds."""
    metric: str
    limit: float | None
    """How much worse than the good commit a bad one is."""
    out: Path
    taken: list[BisectionStep] = field(default_factory=list)

    suspects: list[str] = field(default_factory=list)
    """The first bad commit. If commits next to it had to be skipped, they come before it."""

    def search(self, bad: str) -> None:
        """Measure commits until only the first bad one is left, or only those that had to be skipped."""
        self._confirm(bad)
        self.suspects = first_bad(self.history, self.good, bad, self._is_bad)

    def _confirm(self, bad: str) -> None:
        """See that there is a regression, and learn its size."""
        decision = self._measure(bad, _SMALLEST if self.limit is None else self.limit)
        if decision is None:
            self.limit = ONLY_LOSSES if self.limit is None else self.limit
            return
        if not decision.fails:
            step = self.taken[-1]
            found = "there is no regression to look for" if step.sure else "it is unclear whether there is a regression"
            raise PgdrillError(
                f"{found}: --bad has {step.ratio:.3f} times the {step.metric} of --good "
                f"({step.low:.3f} to {step.high:.3f}). Try another scenario or --metric, or a longer --time"
            )
        if self.limit is None:
            self.metric, self.limit = decision.metric, abs(1 - math.sqrt(decision.ratio.value))

    def _is_bad(self, commit: str) -> bool | None:
        assert self.limit is not None
        try:
            self._measure(commit, self.limit)
        except (BuildFailed, BuildMisbehaved) as error:
            if isinstance(error, BuildMisbehaved) and error.build == _GOOD:
                raise
            warn(f"{commit[:SHORT_ID]} is skipped: {error}")
            self.taken.append(BisectionStep(commit, self.history.subject(commit), "skipped"))
            return None
        return self.taken[-1].answer == "bad"

    def _measure(self, commit: str, limit: float) -> GateDecision | None:
        """Adds a step. Returns None for a commit that is invalid, and so bad at any speed."""
        subject, source, name = self.history.subject(commit), str(self.history.repository), commit[:SHORT_ID]
        say(f"Step {len(self.taken) + 1}: {name} {subject}")
        specs = [Spec(_GOOD, git_ref=self.good), Spec(name, git_ref=commit)]
        plan = dataclasses.replace(self.plan, builds=provide_builds(specs, source))
        goal, folder = Goal(self.metric, gate=limit), self.out / f"{len(self.taken) + 1:02}-{name}"
        options = [*plan.options(), f"--metric={self.metric}", f"--gate={100 * limit:.3g}"]
        builds = [f"--build={spec.name}=git:{spec.git_ref}" for spec in specs]
        command = ["pgdrill", "collect", str(plan.workloads[0].scenario.path), f"--source={source}", *builds, *options]
        run_comparison(plan, folder, command=command, options=options, goal=goal)

        run = open_run(folder)
        invalid, comparisons = invalid_builds(run), goal.compare(run)
        if _GOOD in invalid:
            raise PgdrillError(f"--good is no baseline: {invalid[_GOOD]}")
        if invalid:
            self.taken.append(BisectionStep(commit, subject, "bad", invalid=True, run=str(folder)))
            say(f"  bad: {invalid[name]}")
            return None
        for comparison in comparisons:
            if comparison.withheld:
                raise PgdrillError(f"{name} cannot be judged: {comparison.withheld}")

        found = list(gate_decisions(comparisons, self.metric, limit))
        decision = max(found, key=lambda one: (one.fails, one.answer == "open", abs(math.log(one.ratio.value))))
        loss = (decision.ratio.value - 1) * (-1 if decision.metric == "tps" else 1)
        answer, sure = "bad" if loss > limit else "good", decision.answer != "open"  # if open, the likelier one
        blocks = decision.comparison.blocks
        self.taken.append(
            BisectionStep(commit, subject, answer, sure, decision.metric, *decision.ratio, blocks, str(folder))
        )
        for notice in decision.comparison.warnings:
            warn(notice.text)
        say(f"  {answer}: {decision.ratio.value:.3f} times the good commit's {decision.metric}")
        return decision
