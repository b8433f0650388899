"""Findings: a few sentences that name a bottleneck, with the evidence and what to do.

Each module here is one finding. It has `RANK`, lowest first, and `find(result, evidence) -> Finding | None`.
They go by measurements alone, never by the name of a scenario or a build. Severity goes by harm: time waited,
delay, or a share of a core.
"""

import importlib
import pkgutil

from pgdrill.instruments.evidence import Evidence
from pgdrill.instruments.result import SEVERITIES, Finding, Result


def findings(result: Result, evidence: Evidence) -> list[Finding]:
    modules = [importlib.import_module(f"{__name__}.{module.name}") for module in pkgutil.iter_modules(__path__)]
    found = (module.find(result, evidence) for module in sorted(modules, key=lambda module: module.RANK))
    return sorted(filter(None, found), key=lambda one: -SEVERITIES.index(one.severity) if evidence.live else 0)
