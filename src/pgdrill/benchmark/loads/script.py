"""Find scenarios, read their parameters, and expand sweeps."""

import hashlib
import itertools
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from pgdrill.errors import UsageError
from pgdrill.runs.names import workload_label
from pgdrill.runs.schema import ScenarioInfo
from pgdrill.system.credentials import credential_in_script
from pgdrill.system.paths import SCENARIOS
from pgdrill.system.text import printable

DEFAULT_SCENARIOS = ("1x1", "100x1", "1x100", "100x100", "100x100-own")
PARAM_NAME = "[a-z][a-z0-9_]*"
MAX_SCRIPT_BYTES = 1_000_000  # A larger file is data, and not a script.

_DECLARATION = re.compile(rf"""^[^#\n]*\$\(\s*param\s+({PARAM_NAME})\s+(?:"([^"]*)"|'([^']*)'|([^\s)]+))""", re.M)
_DESCRIPTION = re.compile(r"^#(?!!| *shellcheck) *(\S.*)", re.M)
_DURATION = re.compile(r"(\d+(?:\.\d+)?)(ms|s)")


@dataclass(frozen=True)
class Scenario:
    name: str
    path: Path
    text: str  # The script, with Unix line ends and no byte order mark.

    @property
    def info(self) -> ScenarioInfo:
        comment = _DESCRIPTION.search(self.text)
        first_comment = " ".join(comment[1].split()) if comment else ""
        description = "" if credential_in_script(first_comment) else printable(first_comment)
        digest = hashlib.sha256(self.text.encode(errors="surrogateescape")).hexdigest()
        return ScenarioInfo(name=self.name, description=description, sha256=digest)

    @property
    def defaults(self) -> dict[str, list[str]]:
        return {name: "".join(values).split(",") for name, *values in _DECLARATION.findall(self.text)}

    def takes(self, param: str) -> bool:
        return param == "drain" or param in self.defaults or bool(re.search(rf"\$\{{?{param}\b", self.text))


@dataclass(frozen=True)
class Workload:
    """A scenario with one value for each parameter that was given or swept."""

    scenario: Scenario
    params: dict[str, str]

    @property
    def label(self) -> str:
        return workload_label(self.scenario.name, self.params)


def shipped_scenarios() -> list[str]:
    return sorted(path.stem for path in SCENARIOS.glob("*.sh"))


def load_scenario(name: str) -> Scenario:
    path = SCENARIOS / f"{name}.sh" if name in shipped_scenarios() else Path(name).absolute()
    if not path.is_file():
        raise UsageError(f"no scenario {name}: give the path of a script, or one of {', '.join(shipped_scenarios())}")
    if path.stat().st_size > MAX_SCRIPT_BYTES:
        raise UsageError(f"{name} is too large for a scenario, whose limit is {MAX_SCRIPT_BYTES:,} bytes")
    text = path.read_text(encoding="utf-8-sig", errors="surrogateescape")
    if "\0" in text:
        raise UsageError(f"{name} is not a Bash script: it has NUL bytes. If it is UTF-16, save it as UTF-8")
    if not path.stem.isprintable():
        raise UsageError(f"the name of {name} cannot be printed in a table: rename it")
    return Scenario(path.stem, path, text)


def parse_params(texts: Sequence[str]) -> dict[str, list[str]]:
    params: dict[str, list[str]] = {}
    for text in texts:
        key, _, joined = text.partition("=")
        values = [value.strip() for value in joined.split(",")]
        if not re.fullmatch(PARAM_NAME, key) or not all(values) or not joined.isprintable():
            raise UsageError(f"--param {text}: expected KEY=VALUE[,VALUE...], with KEY in lower case")
        params[key] = list(dict.fromkeys([*params.get(key, []), *values]))
    for value in params.get("drain", []):
        drain_seconds(value)
    return params


def parse_duration(text: str) -> float | None:
    """Return the seconds of a time such as 250ms or 1.5s, or None for any other text."""
    match = _DURATION.fullmatch(text)
    return float(match[1]) / (1000 if match[2] == "ms" else 1) if match else None


def drain_seconds(text: str) -> float:
    """Return the interval between a listener's reads. 0 means that it reads as soon as something arrives."""
    if text in ("eager", "0"):
        return 0
    seconds = parse_duration(text)
    if seconds is not None and (seconds == 0 or 0.001 <= seconds <= 60):
        return seconds
    raise UsageError(f"drain={text}: expected eager, or a time from 1ms to 60s")


def plan_workloads(names: Sequence[str], params: Mapping[str, list[str]]) -> list[Workload]:
    scenarios = [load_scenario(name) for name in dict.fromkeys(names or DEFAULT_SCENARIOS)]
    for first, second in itertools.combinations(scenarios, 2):
        if first.name == second.name:
            raise UsageError(f"{first.path} and {second.path} would both be called {first.name}: rename one")
    for key in params:
        if not any(scenario.takes(key) for scenario in scenarios):
            known = sorted({"drain"}.union(*(scenario.defaults for scenario in scenarios)))
            raise UsageError(f"--param {key}: no chosen scenario takes it. They take: {', '.join(known)}")

    workloads = []
    for scenario in scenarios:
        swept = {key: values for key, values in scenario.defaults.items() if len(values) > 1}
        swept |= {key: values for key, values in params.items() if scenario.takes(key)}
        for values in itertools.product(*swept.values()):
            workloads.append(Workload(scenario, dict(zip(swept, values, strict=True))))
    return workloads
