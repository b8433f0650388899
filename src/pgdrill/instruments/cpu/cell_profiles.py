"""Each profile of a run, in the forms that its files and its page show. They are worked out when first asked for."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from msgspec.structs import replace

from pgdrill.errors import PgdrillError
from pgdrill.instruments.cpu.profiles import KINDS, PASS_NAMES, TAGS, Kind, capture_warnings, cell_profile
from pgdrill.instruments.cpu.summary import stack_warnings
from pgdrill.instruments.evidence import Evidence
from pgdrill.postgres.stacks.trunk import default_root, is_idle, without_trunk
from pgdrill.profiles.diff.compare import Diff, diff_profiles
from pgdrill.profiles.profile import Profile
from pgdrill.profiles.source_lines import LineCost, listings
from pgdrill.profiles.views.view import Selection, View, make_view
from pgdrill.runs.names import cell_label
from pgdrill.runs.schema import Cell, Notice

_MIN_LISTED_PERCENT = 0.2  # of a profile, for a function to have its source listed


@dataclass(frozen=True)
class Views:
    whole: View
    rooted: View  # from PostgresMain
    short: View  # without the trunk
    faults: list[Notice]  # warnings about the stacks
    doubts: list[Notice]  # warnings from the recorders


@dataclass(frozen=True)
class Diffs:
    before: Views
    after: Views

    @cached_property
    def whole(self) -> Diff:
        return diff_profiles(self.before.whole.profile, self.after.whole.profile, is_idle=is_idle)

    @cached_property
    def rooted(self) -> Diff:
        """From PostgresMain, with the kernel's frames collapsed."""
        before, after = self.before.whole.profile, self.after.whole.profile
        return diff_profiles(before, after, Selection(kernel=False), default_root(before, after), is_idle)

    @cached_property
    def short(self) -> Diff:
        """Without the trunk."""
        return diff_profiles(self.before.short.profile, self.after.short.profile, is_idle=is_idle)


@dataclass
class CellProfile:
    evidence: Evidence
    kind: Kind
    base: "CellProfile | None" = None  # the baseline's profile of the same workload

    @property
    def cell(self) -> Cell:
        return self.evidence.cell

    @property
    def gap_keys(self) -> tuple[str, str]:
        """The keys under which `Result.not_measured` may say why there is no profile."""
        return TAGS[self.kind], f"{PASS_NAMES[self.kind]} pass"

    @property
    def unreadable(self) -> str | None:
        return str(self._profile_or_error) if isinstance(self._profile_or_error, PgdrillError) else None

    @cached_property
    def views(self) -> Views | None:
        if not isinstance(profile := self._profile_or_error, Profile):
            return None
        whole, short = make_view(profile), make_view(without_trunk(profile))
        rooted = make_view(profile, Selection(root=default_root(profile)))
        return Views(whole, rooted, short, stack_warnings(profile), capture_warnings(self.evidence, self.kind))

    @cached_property
    def diffs(self) -> Diffs | None:
        return Diffs(self.base.views, self.views) if self.base and self.base.views and self.views else None

    @cached_property
    def listings(self) -> tuple[View, dict[str, list[LineCost]]] | None:
        """The source lines of the profile's larger functions, if the run recorded lines."""
        with contextlib.suppress(PgdrillError, OSError):
            if self.kind == "cpu" and (profile := cell_profile(self.evidence, "cpu", lines=True)):
                view = make_view(profile)
                return view, listings(view, _MIN_LISTED_PERCENT)
        return None

    @cached_property
    def _profile_or_error(self) -> Profile | PgdrillError | None:
        try:
            return cell_profile(self.evidence, self.kind)
        except PgdrillError as error:
            return error


def cell_profiles(cells: Sequence[Evidence]) -> list[CellProfile]:
    """Return the profiles of a run's cells, each linked to the baseline's profile of the same workload."""
    profiles = [CellProfile(evidence, kind) for kind in KINDS for evidence in cells]
    by_name = {(profile.kind, cell_label(profile.cell)): profile for profile in profiles}
    for profile in profiles:
        baseline = replace(profile.cell, build=profile.evidence.run.manifest.builds[0].name)
        if baseline != profile.cell:
            profile.base = by_name.get((profile.kind, cell_label(baseline)))
    return profiles
