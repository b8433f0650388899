"""The page's lists of facts: what its names stand for, what the run was measured on, and how to repeat the run."""

import shlex

from pgdrill.benchmark.summary import BenchmarkSummary
from pgdrill.instruments.registry import TRACED_PASSES
from pgdrill.output.environment import by_host, cpu_settings, load_conditions
from pgdrill.output.report.glossary import entries
from pgdrill.runs.schema import BuildInfo, Host, Manifest
from pgdrill.summaries import Summary
from pgdrill.system.durations import duration
from pgdrill.system.invocation import own_command

_Facts = dict[str, dict[str, str]]  # by the title of a group, then by name
_UNKNOWN = "not known"
_PATCHES = {
    "nolock": "without the lock that commits which notify take in turn; it gives up delivery in commit order",
    "notify-through-wal": "with notifications in WAL and no lock across the flush; it delivers in commit-record order",
    "signal-dedup": "with no signal to a backend that has one pending",
    "targeted-wakeup": "waking only the listeners of the channel that was notified",
}
_VERDICT_TERMS = ("faster", "better", "same", "unclear", "invalid", "block")


def command_to_repeat(manifest: Manifest) -> str:
    words = own_command([word for word in manifest.command if word != "--resume"])
    if manifest.rehearsal:
        return shlex.join(["sudo", *words])
    if manifest.seed is not None and not any(word.partition("=")[0] == "--seed" for word in words):
        words += ["--seed", str(manifest.seed)]
    traced = any(name in TRACED_PASSES for name in manifest.passes) or any(word.startswith("--probe") for word in words)
    return shlex.join(["sudo", *words] if traced and not manifest.parts else words)


def legend(manifest: Manifest, summary: BenchmarkSummary) -> _Facts:
    """Explain the names of the builds, the scenarios and the verdicts."""
    builds = [build for host_manifest in by_host(manifest).values() for build in host_manifest.builds]
    verdicts = [entries()[name] for name in _VERDICT_TERMS] if summary.comparisons else []
    groups = {
        "Builds": {
            name: "; or ".join(dict.fromkeys(_describe_build(build) for build in builds if build.name == name))
            for name in (build.name for build in manifest.builds)
        },
        "Scenarios": {info.name: info.description or "a script with no description" for info in manifest.scenarios},
        "Verdicts": {", ".join(entry.names): entry.meaning for entry in verdicts},
    }
    return {title: terms for title, terms in groups.items() if terms}


def environment(manifest: Manifest, summary: Summary) -> _Facts:
    hosts = {f" on {name}" if name else "": part for name, part in by_host(manifest).items()}
    groups = {
        "Run": {
            "started": manifest.started,
            "took": duration(manifest.wall_seconds),
            "passes": ", ".join(manifest.passes),
            "clients": "each build's own pgbench and libpq" if manifest.own_clients else "",
            "seed": "" if manifest.seed is None else str(manifest.seed),
            "pgdrill": manifest.pgdrill,
        },
        **{f"Host{where.removeprefix(' on')}": _host_facts(part.host) for where, part in hosts.items()},
        **{f"Build {build.name}{where}": _build_facts(build) for where, part in hosts.items() for build in part.builds},
        "Scenarios": {scenario.name: scenario.description for scenario in manifest.scenarios},
        "Load": load_conditions(summary),
        "Server settings": {name: value or "''" for name, value in manifest.settings.items()},
        **{f"Tools{where}": part.tools for where, part in hosts.items()},
    }
    filled = {title: {name: value for name, value in facts.items() if value} for title, facts in groups.items()}
    return {title: facts for title, facts in filled.items() if facts}


def _host_facts(host: Host) -> dict[str, str]:
    system = {"system": host.os, "kernel": f"{host.kernel} ({host.arch})"}
    hardware = {"CPU": f"{host.cpus} \u00d7 {host.cpu}", "memory": f"{host.memory_bytes / 2**30:,.1f} GiB"}
    return system | hardware | cpu_settings(host)


def _build_facts(build: BuildInfo) -> dict[str, str]:
    return {
        "PostgreSQL": build.version,
        "source": build.source,
        "patches": ", ".join(f"{patch.name} ({patch.sha256[:12]})" for patch in build.patches),
        "settings": ", ".join(f"{name} = {value}" for name, value in build.settings.items()),
        "architecture": build.arch or _UNKNOWN,
        "compiler": build.compiler or _UNKNOWN,
        "flags": build.flags or _UNKNOWN,
        "build options": " ".join(build.options),
        "assertions": {True: "on", False: "off", None: _UNKNOWN}[build.assertions],
        "build id": build.build_id or _UNKNOWN,
    }


def _describe_build(build: BuildInfo) -> str:
    changes = [_PATCHES.get(patch.name, f"with the patch {patch.name}") for patch in build.patches]
    changes += [f"with {name} = {value}" for name, value in build.settings.items()]
    return ", ".join([f"PostgreSQL {build.version}", *(changes or [f"from {build.source}"])])
