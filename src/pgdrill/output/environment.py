"""The machine, the builds and the load that a run was measured on, as prose."""

import shlex
from collections.abc import Iterator, Mapping

from msgspec.structs import replace

from pgdrill.benchmark.results import BenchmarkResult
from pgdrill.benchmark.summary import BenchmarkSummary
from pgdrill.output.notices import Prose
from pgdrill.runs.schema import Host, Manifest
from pgdrill.summaries import Summary

_SET_UPS = {
    "tcp": "Clients: TCP over loopback",
    "tls": "Clients: TLS over loopback",
    "async": "An asynchronous standby ran on the same host",
    "sync": "A synchronous standby ran on the same host",
}
_OWN_CLIENTS = "The builds differ in pgbench or libpq, so each was loaded by its own."


def unusual_set_up(manifest: Manifest, summary: BenchmarkSummary) -> list[str]:
    """Return sentences on what a reader of the bare results would not assume."""
    sentences = [f"{build.name} has {_assignments(build.settings)}." for build in manifest.builds if build.settings]
    if manifest.own_clients:
        sentences.append(_OWN_CLIENTS)
    transports = {result.conditions.transport for result in summary.results}
    if len(transports) == 1 and "socket" not in transports:
        sentences.append(f"{_SET_UPS[transports.pop()]}.")
    return sentences


def _assignments(settings: Mapping[str, str]) -> str:
    return ", ".join(f"{name} = {value}" for name, value in settings.items())


def environment_prose(manifest: Manifest, summary: Summary) -> Prose:
    items = []
    for name, host_manifest in by_host(manifest).items():
        items += [f"{name}: {fact}" if name else fact for fact in _machine_facts(host_manifest)]
    if manifest.settings:
        items.append(_assignments(manifest.settings))
    items += [f"{scenarios}: {text}" for scenarios, text in load_conditions(summary).items()]
    return Prose("Measured on", items)


def _machine_facts(manifest: Manifest) -> Iterator[str]:
    host = manifest.host
    yield f"{host.cpus} x {host.cpu}, {host.os}, Linux {host.kernel} on {host.arch}; pgdrill {manifest.pgdrill}"
    conditions = [f"{name} {value}" for name, value in cpu_settings(host).items()]
    if usage := manifest.usage:
        others, steal = usage.other_programs / usage.capacity, usage.steal / usage.capacity
        conditions.append(f"during timing, other programs took {others:.0%} of the CPUs' time and steal {steal:.0%}")
    if conditions:
        yield "; ".join(conditions)
    for build in manifest.builds:
        patches = "".join(f" + {patch.name}" for patch in build.patches)
        assertions = ", with assertions" if build.assertions else ""
        settings = "".join(f"; {name} = {value}" for name, value in build.settings.items())
        options = f", built with {shlex.join(build.options)}" if build.options else ""
        yield f"{build.name}: PostgreSQL {build.version}{patches}{assertions}{options}, from {build.source}{settings}"
    if manifest.own_clients:
        yield _OWN_CLIENTS


def by_host(manifest: Manifest) -> dict[str, Manifest]:
    """Return a manifest for each host that has answered, by its name. A run on one machine has an empty name."""
    if not manifest.parts:
        return {"": manifest}
    hosts: dict[str, Manifest] = {}
    for part in (part for part in manifest.parts if part.host):
        earlier = hosts[part.name].builds if part.name in hosts else []
        builds = [*earlier, *(build for build in part.builds if build not in earlier)]
        hosts[part.name] = replace(manifest, host=part.host, builds=builds, tools=part.tools)
    return hosts


def cpu_settings(host: Host) -> dict[str, str]:
    switches = {"SMT": host.smt, "boost": host.boost}
    settings = {name: "on" if value else "off" for name, value in switches.items() if value is not None}
    return settings | ({"governor": host.governor} if host.governor else {})


def load_conditions(summary: Summary) -> dict[str, str]:
    """Describe how the load was run and where its processes ran. Each key lists the scenarios that ran that way."""
    scenarios: dict[str, list[str]] = {}
    for result in summary.results:
        if isinstance(result, BenchmarkResult):
            load = result.conditions
            method = "steady turns" if load.method == "steady" else "restarted slices"
            method = f"long {method}" if load.long_turns else method
            reason = f", because {load.reason}" if load.reason else ""
            set_up = "".join(f". {_SET_UPS[key]}" for key in (load.transport, load.standby) if key in _SET_UPS)
            scenarios.setdefault(f"{method}{reason}{set_up}. Processes: {load.placement}", []).append(result.scenario)
    conditions: dict[str, str] = {}
    for text, names in scenarios.items():
        key = ", ".join(dict.fromkeys(names))
        conditions[key] = f"{conditions[key]}. At other points: {text}" if key in conditions else text
    return conditions
