"""The machine, the builds and the load that a run was measured on, as prose."""

from collections.abc import Iterator

from msgspec.structs import replace

from pgdrill.benchmark.results import BenchmarkResult
from pgdrill.output.notices import Prose
from pgdrill.runs.schema import Host, Manifest
from pgdrill.summaries import Summary


def environment_prose(manifest: Manifest, summary: Summary) -> Prose:
    items = [f"{name}: " * bool(name) + fact for name, its in by_host(manifest).items() for fact in _machine_facts(its)]
    if manifest.settings:
        items.append(", ".join(f"{name} = {value}" for name, value in manifest.settings.items()))
    items += [f"{where}: {how}" for where, how in load_conditions(summary).items()]
    return Prose("Measured on", items)


def _machine_facts(manifest: Manifest) -> Iterator[str]:
    host = manifest.host
    yield f"{host.cpus} x {host.cpu}, {host.os}, Linux {host.kernel} on {host.arch}; pgdrill {manifest.pgdrill}"
    conditions = [f"{name} {value}" for name, value in cpu_settings(host).items()]
    if usage := manifest.usage:
        conditions.append(
            f"during timing, other programs took {usage.other_programs / usage.capacity:.0%} of the CPUs' time "
            f"and steal {usage.steal / usage.capacity:.0%}"
        )
    if conditions:
        yield "; ".join(conditions)
    for build in manifest.builds:
        patches = "".join(f" + {patch.name}" for patch in build.patches)
        assertions = ", with assertions" if build.assertions else ""
        settings = "".join(f"; {name} = {value}" for name, value in build.settings.items())
        yield f"{build.name}: PostgreSQL {build.version}{patches}{assertions}, from {build.source}{settings}"
    if manifest.own_clients:
        yield "The builds differ in pgbench or libpq, so each was loaded by its own."


def by_host(manifest: Manifest) -> dict[str, Manifest]:
    """The manifest as each host that has answered would have it. A run on one machine has one, with no name."""
    if not manifest.parts:
        return {"": manifest}
    hosts: dict[str, Manifest] = {}
    for part in (part for part in manifest.parts if part.host):
        earlier = hosts[part.name].builds if part.name in hosts else []
        builds = [*earlier, *(build for build in part.builds if build not in earlier)]
        hosts[part.name] = replace(manifest, host=part.host, builds=builds, tools=part.tools)
    return hosts


def cpu_settings(host: Host) -> dict[str, str]:
    """Those that the kernel told, by their names."""
    switches = {"SMT": host.smt, "boost": host.boost}
    settings = {name: "on" if value else "off" for name, value in switches.items() if value is not None}
    if host.governor:
        settings["governor"] = host.governor
    return settings


def load_conditions(summary: Summary) -> dict[str, str]:
    """How the load was run and where its processes ran, by the scenarios that share that."""
    scenarios: dict[str, dict[str, None]] = {}
    for result in summary.results:
        if isinstance(result, BenchmarkResult):
            one = result.conditions
            method = "steady turns" if one.method == "steady" else "restarted slices"
            method = f"long {method}" if one.long_turns else method
            reason = f", because {one.reason}" if one.reason else ""
            scenarios.setdefault(f"{method}{reason}. Processes: {one.placement}", {})[result.scenario] = None
    conditions: dict[str, str] = {}
    for how, names in scenarios.items():
        where = ", ".join(names)
        conditions[where] = f"{conditions[where]}. At other points: {how}" if where in conditions else how
    return conditions
