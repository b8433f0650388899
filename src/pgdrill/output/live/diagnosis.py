"""The answer and the findings that open an attach's output, and how they changed between two attaches."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass

from pgdrill.instruments.result import Finding
from pgdrill.live.summary import BeforeAfter, LiveSummary
from pgdrill.system.text import printable_lines
from pgdrill.tables import Column, Table, markdown_text, paragraph, table_of


class Card:
    """The texts of one finding."""

    def __init__(self, finding: Finding, earlier: Sequence[Finding]) -> None:
        self.finding, self.problem = finding, finding.problem
        self.advice = finding.fix if finding.severity == "info" else f"Fix: {finding.fix}"
        self.sql = finding.sql
        if twin := next((other for other in earlier if other.sql and other.sql == finding.sql), None):
            self.sql, self.advice = [], f"{self.advice} The SQL is that of {twin.id}."
        self.indented_sql = [textwrap.indent(printable_lines(script), "    ") for script in self.sql]
        self.heading, self.when = f"[{finding.id}] {finding.severity}", ""
        if finding.start and finding.end:
            start, end = (f"{time[:10]} {time[11:19]}" for time in (finding.start, finding.end))
            self.when = f"{start} to {end.removeprefix(start[:11])} UTC"  # The date is not repeated.
            self.heading += f", {self.when}"


@dataclass(frozen=True)
class Diagnosis:
    headline: str
    severity: str
    lists: dict[str, list[str]]  # by their titles
    cards: list[Card]

    def as_text(self) -> str:
        blocks = [paragraph(self.headline)]
        for title, items in self.lists.items():
            blocks.append("\n".join([title, *(paragraph(item, "* ", "  ") for item in items)]))
        for card in self.cards:
            body = (paragraph(text, "  ", "  ") for text in (card.problem, card.advice))
            blocks += ["\n".join([paragraph(card.heading, "* ", "  "), *body]), *card.indented_sql]
        return "\n\n".join(blocks) + "\n"

    def as_markdown(self) -> str:
        blocks = [f"### {markdown_text(self.headline)}"]
        for title, items in self.lists.items():
            blocks += [title, "\n".join(f"- {markdown_text(item)}" for item in items)]
        for card in self.cards:
            blocks += [f"**{markdown_text(card.heading)}**", markdown_text(card.problem), markdown_text(card.advice)]
            blocks += card.indented_sql
        return "\n\n".join(blocks) + "\n"


def diagnosis(summary: LiveSummary) -> Diagnosis:
    answer = summary.answer
    instead = answer.instead or ["Nothing but their clients."]
    lists = {"Incident:": [answer.incident]} if answer.incident else {}
    if answer.checked:
        lists |= {"Checked:": answer.checked, "Sessions wait for these instead:": instead}
    lists["Headroom:"] = [answer.headroom]
    if answer.not_ruled_out:
        lists["These causes could not be ruled out:"] = answer.not_ruled_out
    findings = summary.result.findings
    cards = [Card(finding, findings[:number]) for number, finding in enumerate(findings)]
    return Diagnosis(answer.text, answer.severity, lists, cards)


def before_after_tables(change: BeforeAfter) -> list[Table]:
    before, after = Column("before", "before"), Column("after", "after")
    findings = Table("Findings", [Column("id", "finding"), before, after, Column("change", "")], [])
    for finding in change.findings:
        fate = "remains" if finding.after else "gone"
        findings.rows.append([finding.id, finding.before or "", finding.after or "", fate if finding.before else "new"])
    findings.notes = [] if change.findings else ["Neither has any."]
    name = Column("quantity", "", read=lambda quantity: quantity.name)
    note = "The load is the server's own, and may have changed in between for other reasons."
    return [findings, table_of("Before and after", change.quantities, [name, before, after], note)]
