"""The answer and the findings, which open an attach's output."""

from dataclasses import dataclass

from pgdrill.instruments.result import Finding, Summary
from pgdrill.live.before_after import BeforeAfter
from pgdrill.runs.names import cell_label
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
        return self.finding.text.removesuffix(self.finding.fix).rstrip()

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


def diagnosis(summary: Summary) -> Diagnosis | None:
    """None but for an attach."""
    if not (answer := summary.answer):
        return None
    lists = {"Checked:": answer.checked, "Sessions wait for these instead:": answer.instead}
    if answer.checked and not answer.instead:
        lists["Sessions wait for these instead:"] = ["Nothing but their clients."]
    cards = [Card(finding) for finding in summary.results[0].findings]
    return Diagnosis(answer.text, answer.severity, {title: items for title, items in lists.items() if items}, cards)


def findings_table(summary: Summary) -> Table:
    keys = ["where", "severity", "id", "start", "end", "applications", "pids", "channels", "text"]
    rows: list[list[Value]] = [
        [
            cell_label(result.cell),
            one.severity,
            one.id,
            one.start or "",
            one.end or "",
            ", ".join(dict.fromkeys(who.application for who in one.sessions)),
            " ".join(str(who.pid) for who in one.sessions),
            ", ".join(one.channels),
            one.text,
        ]
        for result in summary.results
        for one in result.findings
    ]
    answer = summary.answer
    notes = [answer.text, *answer.checked, *answer.instead] if answer else []
    return Table("Findings", [Column(key, key) for key in keys], rows, notes)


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
