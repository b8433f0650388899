"""From the evidence of a live server to its figures, headroom and findings."""

from collections.abc import Iterable

from pgdrill.errors import Unavailable
from pgdrill.instruments.findings import add_findings
from pgdrill.instruments.result import SEVERITIES, Estimate, Finding
from pgdrill.instruments.summary import (
    add_figures,
    derived_gaps,
    derived_warnings,
    estimate_warnings,
    recorded_gaps,
    recorded_warnings,
    window_times,
)
from pgdrill.instruments.waits.summary import WAITS
from pgdrill.live import findings
from pgdrill.live.activity import traffic
from pgdrill.live.evidence import LiveEvidence
from pgdrill.live.headroom import find_headroom
from pgdrill.live.notify_cpu import notify_cpu_us
from pgdrill.live.results import LiveResult


def judge(live: LiveEvidence) -> LiveResult:
    result = LiveResult(
        scenario=live.cell.scenario,
        build=live.cell.build,
        params=live.cell.params,
        tps=Estimate(live.view.rates.commits_per_second),
        notifications_per_second=traffic.notify_rate(live.captures),
        notifications_per_transaction=live.view.rates.notifies_per_commit,
        windows=window_times(live),
        channels=traffic.channels(live.captures, live.sessions),
        listeners=traffic.listeners(live.captures, live.sessions),
    )
    cpu_us, cpu_shares, why_no_cpu = None, None, ""
    try:
        by_role = notify_cpu_us(live)
        cpu_us = sum(by_role.values())
        cpu_shares = {role: part / cpu_us for role, part in by_role.items()}
    except Unavailable as error:
        why_no_cpu = str(error)
    add_figures(result, live, cpu_us, cpu_shares)
    result.part(WAITS).missed_pileups = bool(live.view.pileups and live.strain.holder and not live.holder)
    result.not_measured = recorded_gaps(live) | derived_gaps(result, live)
    if why_no_cpu and result.notifications_per_second:
        result.not_measured["CPU time per NOTIFY"] = why_no_cpu
    warnings = [*recorded_warnings(live), *estimate_warnings(live), *derived_warnings(result, live)]
    result.warnings = list(dict.fromkeys(warnings))
    try:
        result.headroom = find_headroom(result, live)
    except Unavailable as error:
        result.not_measured["headroom"] = str(error)
    add_findings(findings, result, live)
    result.findings = worst_first(result.findings)
    return result


def worst_first(found: Iterable[Finding]) -> list[Finding]:
    """A cause is as severe as its effect, so it stays ahead of that."""
    return sorted(found, key=lambda finding: -SEVERITIES.index(finding.severity))
