"""What the findings of a benchmark and of a live server share.

Each keeps its findings in a package, with a module for each. The module has a `RANK`, lowest first, and a function
`find(result, evidence) -> Finding | None`, whose `result` has the findings of lower rank. Findings go by measurements
alone, never by the name of a scenario or a build. Severity goes by harm: time waited, delay, or a share of a core.
"""

import importlib
import pkgutil
from types import ModuleType

from pgdrill.instruments.evidence import Evidence
from pgdrill.instruments.result import Finding, Result, Severity

QUEUE_KEEPS_UNREAD = "The queue keeps whatever its slowest listener has not read."


def add_findings(package: ModuleType, result: Result, evidence: Evidence) -> None:
    names = [module.name for module in pkgutil.iter_modules(package.__path__)]
    modules = [importlib.import_module(f"{package.__name__}.{name}") for name in names]
    for module in sorted(modules, key=lambda module: module.RANK):
        if finding := module.find(result, evidence):
            result.findings.append(finding)


def make_finding(finding_id: str, severity: Severity, problem: str, fix: str) -> Finding:
    return Finding(id=finding_id, text=f"{problem} {fix}", severity=severity, fix=fix)
