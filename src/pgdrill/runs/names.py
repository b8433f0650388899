"""How cells and times are written in tables and file names. Times are in UTC, so a run reads the same anywhere."""

import hashlib
import re
from datetime import UTC, datetime

from pgdrill.runs.schema import Cell


def workload_label(scenario: str, params: dict[str, str]) -> str:
    """Return a label such as `1x100` or `connections clients=8`."""
    return " ".join([scenario, *(f"{key}={value}" for key, value in params.items())])


def cell_label(cell: Cell) -> str:
    return f"{workload_label(cell.scenario, cell.params)} on {cell.build}"


def file_stem(*parts: str) -> str:
    """Join parts with dots. If characters are replaced or cut off, add a digest to keep different names apart."""
    name = ".".join(parts)
    safe = re.sub(r"[^A-Za-z0-9_.=+-]|^[.-]", "_", name)[:150]
    if safe != name:
        safe += "-" + hashlib.sha256(name.encode(errors="surrogateescape")).hexdigest()[:8]
    return safe


def workload_stem(scenario: str, params: dict[str, str], *rest: str) -> str:
    return file_stem(scenario, *(f"{key}={value}" for key, value in params.items()), *rest)


def cell_stem(cell: Cell) -> str:
    """Return a stem such as `1x100.stock` or `connections.clients=8.nolock`."""
    return workload_stem(cell.scenario, cell.params, cell.build)


def without_case(name: str) -> str:
    """Return what names that differ only in case have in common, even if `--redact` has hashed them."""
    return re.sub(r"^(x[0-9a-f]{8})\^[0-9a-f]{4}$", r"\1", name).lower()


def iso(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds")


def clock(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%H:%M:%S}"
