"""The answer and the findings, which open an attach's output."""

from dataclasses import dataclass

from pgdrill.instruments.result import Finding
from pgdrill.live.before_after import BeforeAfter
from pgdrill.live.summary import LiveSummary
from pgdrill.tables import Column, Table, Value, markdown_text, paragraph


@dataclass(frozen=True)
class Card:
    finding: Finding

    @property
    def when(self) -> str:
        start, end = self.finding.start, self.finding.end
        if not (start and end):
            return ""
        return f"{start[:10]} {start[11:19]} to {f'{end[:10]} ' * (end[:10] != start[:10])}{end[11:19]} UTC"

    @property
    def problem(self) -> str:
        return self.finding.problem

    @property
    def heading(self) -> str:
        return f"[{self.finding.id}] {self.finding.severity}" + (f", {self.when}" if self.when else "")

    @property
    def advice(self) -> str:
        return self.finding.fix if self.finding.severity == "info" else f"Fix: {self.finding.fix}"


@dataclass(frozen=True)
class Diagnosis:
    headline: str
    severity: str
    lists: dict[str, list[str]]
    cards: list[Card]

    def as_text(self) -> str:
        blocks = [paragraph(self.headline)]
        for title, items in self.lists.items():
            blocks.append("\n".join([title, *(paragraph(item, "* ", "  ") for item in items)]))
        for card in self.cards:
            body = (paragraph(text, "  ", "  ") for text in (card.problem, card.advice))
            blocks.append("\n".join([paragraph(card.heading, "* ", "  "), *body]))
        return "\n\n".join(blocks) + "\n"

    def as_markdown(self) -> str:
        blocks = [f"### {markdown_text(self.headline)}"]
        for title, items in self.lists.items():
            blocks += [title, "\n".join(f"- {markdown_text(item)}" for item in items)]
        for card in self.cards:
            blocks += [f"**{markdown_text(card.heading)}**", markdown_text(card.problem), markdown_text(card.advice)]
        return "\n\n".join(blocks) + "\n"


def diagnosis(summary: LiveSummary) -> Diagnosis:
    answer = summary.answer
    lists = {"Checked:": answer.checked, "Sessions wait for these instead:": answer.instead}
    if answer.checked and not answer.instead:
        lists["Sessions wait for these instead:"] = ["Nothing but their clients."]
    cards = [Card(finding) for finding in summary.result.findings]
    return Diagnosis(answer.text, answer.severity, {title: items for title, items in lists.items() if items}, cards)


def before_after_tables(change: BeforeAfter) -> list[Table]:
    sides = [Column("before", "before"), Column("after", "after")]
    findings: list[list[Value]] = [
        [one.id, one.before or "", one.after or "", "new" if not one.before else "remains" if one.after else "gone"]
        for one in change.findings
    ]
    figures: list[list[Value]] = [[one.name, one.before, one.after] for one in change.quantities]
    note = "The load is the server's own, and may have changed in between for other reasons."
    return [
        Table(
            "Findings",
            [Column("id", "finding"), *sides, Column("change", "")],
            findings,
            ["Neither has any."] * (not findings),
        ),
        Table("Before and after", [Column("quantity", ""), *sides], figures, [note]),
    ]
