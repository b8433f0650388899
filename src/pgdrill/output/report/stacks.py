"""The page's section of call stacks: its scripts, and the values that stacks.html.j2 lays out."""

from dataclasses import asdict, dataclass

from pgdrill.output.report.views import KIND_TITLES, StackView, stack_views
from pgdrill.runs.schema import ROLES
from pgdrill.summaries import Summary

# They are joined in this order into one script, after page.js, whose byId, element, announce and copy they use.
STACK_SCRIPTS = (
    "figures.js", "boxes.js", "tree.js", "sums.js", "search.js", "places.js", "address.js", "chosen_view.js",
    "flame.js", "drill_down.js", "mail_text.js", "functions.js", "source.js", "explorer.js", "input.js",
)  # fmt: skip


@dataclass
class StackSection:
    views: list[dict[str, object]]
    first_view: StackView | None
    why_no_stacks: list[str]
    choices: dict[str, dict[str, str]]  # for each drop-down list, the label of each value


def stack_section(summary: Summary) -> StackSection:
    views = stack_views(summary)
    recorded = [view for view in views if view.packed]
    scenarios = dict.fromkeys(view.scenario for view in recorded)
    return StackSection(
        views=[asdict(view) for view in views if view.scenario in scenarios],
        first_view=recorded[0] if recorded else None,
        why_no_stacks=list(dict.fromkeys(view.missing for view in views if view.kind == "cpu" and view.missing)),
        choices={
            "scenario": {scenario: scenario for scenario in scenarios},
            "build": {view.build: view.build for view in views},
            "role": {role: role for role in ("all", *ROLES)},
            "kind": {kind: title for kind, title in KIND_TITLES.items() if any(view.kind == kind for view in views)},
        },
    )
