"""Findings: a few sentences that name a bottleneck, with the evidence and what to do.

Each module here is one finding. It has `RANK`, lowest first, and `find(result, evidence) -> Notice | None`.
They go by measurements alone, never by the name of a scenario or a build.
"""

import importlib
import pkgutil

from pgdrill.analysis.evidence import Evidence
from pgdrill.analysis.results import Result
from pgdrill.runs.schema import Notice


def findings(result: Result, evidence: Evidence) -> list[Notice]:
    modules = [importlib.import_module(f"{__name__}.{module.name}") for module in pkgutil.iter_modules(__path__)]
    found = (module.find(result, evidence) for module in sorted(modules, key=lambda module: module.RANK))
    return [notice for notice in found if notice]
