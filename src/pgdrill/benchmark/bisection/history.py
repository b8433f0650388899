"""Read the history of a git checkout, for a bisection. Nothing in the checkout is changed."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pgdrill.errors import UsageError
from pgdrill.postgres.builds.sources import find_commit, git


@dataclass(frozen=True)
class History:
    repository: Path

    def ends(self, good: str, bad: str) -> tuple[str, str]:
        first, last = (find_commit(self.repository, ref) for ref in (good, bad))
        if first == last:
            raise UsageError(f"--good {good} and --bad {bad} are the same commit")
        if git(self.repository, "merge-base", "--is-ancestor", first, last, check=False).returncode:
            raise UsageError(f"--good {good} is not an ancestor of --bad {bad}: are they swapped, or on two branches?")
        return first, last

    def suspects(self, goods: Sequence[str], bad: str) -> list[str]:
        """The commits that may be the first bad one. Those that split them most evenly come first."""
        listed = git(self.repository, "rev-list", "--bisect-all", bad, "--not", *goods, "--").stdout
        return [line.split()[0] for line in listed.splitlines()]

    def subject(self, commit: str) -> str:
        return git(
            self.repository, "show", "--no-patch", "--no-show-signature", "--format=%s", commit, "--"
        ).stdout.strip()
