"""What the names on the page stand for."""

from pgdrill.benchmark.summary import BenchmarkSummary
from pgdrill.output.environment import by_host
from pgdrill.runs.schema import BuildInfo, Manifest

_PATCHES = {
    "nolock": "without the lock that commits which notify take in turn; it gives up delivery in commit order",
    "notify-through-wal": "with notifications in WAL and no lock across the flush; it delivers in commit-record order",
    "signal-dedup": "with no signal to a backend that has one pending",
    "targeted-wakeup": "waking only the listeners of the channel that was notified",
}
_VERDICTS = {
    "faster, slower": "the whole 95% interval of the change in transactions a second (tps) is on that side of zero",
    "better, worse": "the same, for CPU time and latencies",
    "same": "the interval holds zero, and lies within 3% of it",
    "unclear": "the interval holds zero and is wider, so the change may be noise: measure longer",
    "invalid": "a build loses or duplicates notifications, so its speed means nothing",
}


def legend(manifest: Manifest, summary: BenchmarkSummary) -> dict[str, dict[str, str]]:
    """Titled lists."""
    builds = [build for its in by_host(manifest).values() for build in its.builds]
    groups = {
        "Builds": {
            name: "; or ".join(dict.fromkeys(_described(build) for build in builds if build.name == name))
            for name in (build.name for build in manifest.builds)
        },
        "Scenarios": {one.name: one.description or "a script with no description" for one in manifest.scenarios},
        "Verdicts": _VERDICTS if summary.comparisons else {},
    }
    return {title: terms for title, terms in groups.items() if terms}


def _described(build: BuildInfo) -> str:
    changes = [_PATCHES.get(patch.name, f"with the patch {patch.name}") for patch in build.patches]
    changes += [f"with {name} = {value}" for name, value in build.settings.items()]
    return ", ".join([f"PostgreSQL {build.version}", *(changes or [f"from {build.source}"])])
