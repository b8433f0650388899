"""`pgdrill bisect`: find the commit that made a scenario slower. Each step is a run of the good commit and another."""

import dataclasses
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from pgdrill.benchmark.comparison.plan import Plan
from pgdrill.benchmark.comparison.run import run_comparison
from pgdrill.benchmark.verdicts.gate import GateDecision, Goal, gate_decisions, loss
from pgdrill.benchmark.verdicts.validity import invalid_builds
from pgdrill.errors import BuildMisbehaved, PgdrillError, UsageError
from pgdrill.instruments.registry import open_run
from pgdrill.postgres.builds.build import BuildFailed
from pgdrill.postgres.builds.provide import provide_builds
from pgdrill.postgres.builds.sources import find_commit, git
from pgdrill.postgres.builds.specs import Spec
from pgdrill.system.progress import say, warn

_MIN_REGRESSION = 0.02  # the smallest that is looked for without --gate
ONLY_LOSSES = 0.999  # a limit that leaves speed out, for when --bad loses notifications
_GOOD = "good"
SHORT_ID = 12  # characters of a commit's id


@dataclass(frozen=True)
class History:
    """A git checkout, which is only read."""

    repository: Path

    def ends(self, good: str, bad: str) -> tuple[str, str]:
        first, last = (find_commit(self.repository, ref) for ref in (good, bad))
        if first == last:
            raise UsageError(f"--good {good} and --bad {bad} are the same commit")
        if git(self.repository, "merge-base", "--is-ancestor", first, last, check=False).returncode:
            raise UsageError(f"--good {good} is not an ancestor of --bad {bad}: are they swapped, or on two branches?")
        return first, last

    def first_bad(self, good: str, bad: str, is_bad: Callable[[str], bool | None]) -> list[str]:
        """Return the first bad commit, after any skipped ones that may be it. `is_bad` returns None to skip one."""
        goods, skipped = [good], set[str]()
        while True:
            # git lists first the commits that split the suspects most evenly.
            lines = git(self.repository, "rev-list", "--bisect-all", bad, "--not", *goods, "--").stdout.splitlines()
            suspects = [line.split()[0] for line in lines if not line.startswith(bad)]
            if not (commit := next((suspect for suspect in suspects if suspect not in skipped), None)):
                return [*suspects, bad]
            if (answer := is_bad(commit)) is None:
                skipped.add(commit)
            elif answer:
                bad = commit
            else:
                goods.append(commit)

    def subject(self, commit: str) -> str:
        shown = git(self.repository, "show", "--no-patch", "--no-show-signature", "--format=%s", commit, "--")
        return shown.stdout.strip()


@dataclass
class BisectionStep:
    commit: str
    subject: str
    answer: str  # good, bad or skipped
    sure: bool = True
    metric: str | None = None
    ratio: float | None = None
    low: float | None = None
    high: float | None = None
    blocks: int | None = None
    run: str | None = None
    invalid: bool = False  # whether the commit is bad because it loses or duplicates notifications


@dataclass
class Bisection:
    history: History
    good: str
    plan: Plan  # without builds
    metric: str
    limit: float | None  # how much worse than the good commit a bad one is
    out: Path
    taken: list[BisectionStep] = field(default_factory=list)
    suspects: list[str] = field(default_factory=list)  # the first bad commit, after any skipped ones that may be it

    def search(self, bad: str) -> None:
        """Confirm the regression and learn its size. Then measure commits until only skipped suspects are left."""
        decision = self._measure(bad, _MIN_REGRESSION if self.limit is None else self.limit)
        if decision and not decision.fails:
            step = self.taken[-1]
            error = "there is no regression to look for" if step.sure else "it is unclear whether there is a regression"
            raise PgdrillError(
                f"{error}: --bad has {step.ratio:.3f} times the {step.metric} of --good "
                f"({step.low:.3f} to {step.high:.3f}). Try another scenario or --metric, or a longer --time"
            )
        if self.limit is None and decision:
            self.metric, self.limit = decision.metric, abs(1 - math.sqrt(decision.ratio.value))
        elif self.limit is None:
            self.limit = ONLY_LOSSES
        self.suspects = self.history.first_bad(self.good, bad, self._is_bad)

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
        """Measure a commit, and add its step. Return None if the commit is invalid, and so bad at any speed."""
        subject, source, name = self.history.subject(commit), str(self.history.repository), commit[:SHORT_ID]
        say(f"Step {len(self.taken) + 1}: {name} {subject}")
        specs = [Spec(_GOOD, git_ref=self.good), Spec(name, git_ref=commit)]
        plan = dataclasses.replace(self.plan, builds=provide_builds(specs, source, self.plan.build_options))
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

        decision = max(gate_decisions(comparisons, self.metric, limit), key=_severity)
        answer = "bad" if loss(decision.metric, decision.ratio.value) > limit else "good"  # if open, the likelier
        sure, blocks = decision.answer != "open", decision.comparison.blocks
        step = BisectionStep(commit, subject, answer, sure, decision.metric, *decision.ratio, blocks, str(folder))
        self.taken.append(step)
        for notice in decision.comparison.warnings:
            warn(notice.text)
        say(f"  {answer}: {decision.ratio.value:.3f} times the good commit's {decision.metric}")
        return decision


def _severity(decision: GateDecision) -> tuple[bool, bool, float]:
    return decision.fails, decision.answer == "open", abs(math.log(decision.ratio.value))
