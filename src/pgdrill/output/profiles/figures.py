"""A profile's figures, with only the digits that its samples support."""

from pgdrill.profiles.diff.compare import Diff
from pgdrill.profiles.diff.noise import Change
from pgdrill.profiles.profile import SAMPLES
from pgdrill.profiles.views.view import View
from pgdrill.tables import Column, inexact

_MAX_PERCENT_MARGIN = 1  # A share is shown in whole percent at the least.
_PERCENT = Column("percent", "%", ".2f")


def shown_cost(view: View, weight: float) -> float:
    is_count = view.scale.unit == SAMPLES
    return inexact(view.cost(weight), 0 if is_count else view.cost(view.margin(weight)))


def shown_percent(view: View, weight: float) -> float:
    return inexact(view.percent(weight), min(view.percent(view.margin(weight)), _MAX_PERCENT_MARGIN))


def percent_text(view: View, weight: float) -> str:
    return f"{_PERCENT.text(shown_percent(view, weight))}%"


def shown_change(diff: Diff, change: Change) -> list[float]:
    """Return the cost before, the cost after and their difference, to the same place, but no cost rounded to 0."""
    margin = diff.margin(change)
    costs = [inexact(cost, min(margin, cost or margin)) for cost in (change.before, change.after)]
    return [*costs, inexact(change.delta, margin)]
