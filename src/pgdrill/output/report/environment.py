"""What a reader needs to judge a run and to repeat it."""

import shlex

from pgdrill.instruments.registry import TRACED_PASSES
from pgdrill.output.environment import by_host, cpu_settings, load_conditions
from pgdrill.runs.schema import BuildInfo, Host, Manifest
from pgdrill.summaries import Summary

_UNKNOWN = "not known"


def repeating_command(manifest: Manifest) -> str:
    words = [word for word in manifest.command if word != "--resume"]
    traced = any(name in TRACED_PASSES for name in manifest.passes) or any(w.startswith("--probe") for w in words)
    seeded = manifest.seed is None or any(word.partition("=")[0] == "--seed" for word in words)
    return shlex.join(
        [*["sudo"] * (traced and not manifest.parts), *words, *([] if seeded else ["--seed", str(manifest.seed)])]
    )


def environment(manifest: Manifest, summary: Summary) -> dict[str, dict[str, str]]:
    """Titled lists of facts."""
    hosts = {f" on {name}" * bool(name): its for name, its in by_host(manifest).items()}
    groups = {
        "Run": {
            "started": manifest.started,
            "took": f"{manifest.wall_seconds:,.0f} s",
            "passes": ", ".join(manifest.passes),
            "clients": "each build's own pgbench and libpq" if manifest.own_clients else "",
            "seed": "" if manifest.seed is None else str(manifest.seed),
            "pgdrill": manifest.pgdrill,
        },
        **{f"Host{where.removeprefix(' on')}": _host(its.host) for where, its in hosts.items()},
        **{f"Build {build.name}{where}": _build(build) for where, its in hosts.items() for build in its.builds},
        "Scenarios": {scenario.name: scenario.description for scenario in manifest.scenarios},
        "Load": load_conditions(summary),
        "Server settings": {name: value or "''" for name, value in manifest.settings.items()},
        **{f"Tools{where}": its.tools for where, its in hosts.items()},
    }
    stated = {title: {name: value for name, value in facts.items() if value} for title, facts in groups.items()}
    return {title: facts for title, facts in stated.items() if facts}


def _host(host: Host) -> dict[str, str]:
    return {
        "system": host.os,
        "kernel": f"{host.kernel} ({host.arch})",
        "CPU": f"{host.cpus} \u00d7 {host.cpu}",
        "memory": f"{host.memory_bytes / 2**30:,.1f} GiB",
        **cpu_settings(host),
    }


def _build(build: BuildInfo) -> dict[str, str]:
    return {
        "PostgreSQL": build.version,
        "source": build.source,
        "patches": ", ".join(f"{patch.name} ({patch.sha256[:12]})" for patch in build.patches),
        "settings": ", ".join(f"{name} = {value}" for name, value in build.settings.items()),
        "architecture": build.arch or _UNKNOWN,
        "compiler": build.compiler or _UNKNOWN,
        "flags": build.flags or _UNKNOWN,
        "assertions": {True: "on", False: "off", None: _UNKNOWN}[build.assertions],
        "build id": build.build_id or _UNKNOWN,
    }
