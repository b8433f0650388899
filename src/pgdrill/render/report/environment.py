"""What a reader needs to judge a run and to repeat it."""

from pgdrill.runs.schema import BuildInfo, Manifest

_UNKNOWN = "not known"


def environment(manifest: Manifest) -> dict[str, dict[str, str]]:
    """Titled lists of facts."""
    host = manifest.host
    groups = {
        "Run": {
            "started": manifest.started,
            "took": f"{manifest.wall_seconds:,.0f} s",
            "passes": ", ".join(manifest.passes),
            "seed": "" if manifest.seed is None else str(manifest.seed),
            "pgdrill": manifest.pgdrill,
        },
        "Host": {
            "system": host.os,
            "kernel": f"{host.kernel} ({host.arch})",
            "CPU": f"{host.cpus} \u00d7 {host.cpu}",
            "memory": f"{host.memory_bytes / 2**30:,.1f} GiB",
        },
        **{f"Build {build.name}": _build(build) for build in manifest.builds},
        "Scenarios": {scenario.name: scenario.description for scenario in manifest.scenarios},
        "Server settings": {name: value or "''" for name, value in manifest.settings.items()},
        "Tools": manifest.tools,
    }
    stated = {title: {name: value for name, value in facts.items() if value} for title, facts in groups.items()}
    return {title: facts for title, facts in stated.items() if facts}


def _build(build: BuildInfo) -> dict[str, str]:
    return {
        "PostgreSQL": build.version,
        "source": build.source,
        "patches": ", ".join(f"{patch.name} ({patch.sha256[:12]})" for patch in build.patches),
        "architecture": build.arch or _UNKNOWN,
        "compiler": build.compiler or _UNKNOWN,
        "flags": build.flags or _UNKNOWN,
        "assertions": {True: "on", False: "off", None: _UNKNOWN}[build.assertions],
        "build id": build.build_id or _UNKNOWN,
    }
