"""Tell whether builds differ in their clients, which a comparison then has to measure too."""

import contextlib
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from pgdrill.postgres.builds.build import Build, BuildFailed
from pgdrill.postgres.builds.cache import file_digest


def clients_differ(builds: Sequence[Build]) -> bool:
    """Tell whether a patch, a commit or an install changes pgbench or libpq.

    Different major releases always have different clients. Those are compared for their servers, and so do not count.
    """
    digests: defaultdict[object, set[tuple[str | None, ...]]] = defaultdict(set)
    for build in builds:
        group = "a checkout" if build.info.origin.startswith("git:") else build.info.major
        digests[group].add(_digests(build))
        if build.unpatched:
            with contextlib.suppress(BuildFailed):  # The patch may be what makes the source compile.
                digests[group].add(_digests(build.unpatched()))
    return any(len(variants) > 1 for variants in digests.values())


def pgbench_of(build: Build) -> Path | None:
    path = build.bindir / "pgbench"
    return path if path.is_file() else None


def libpq_of(build: Build) -> Path | None:
    """Return the build's own libpq, or None if it uses the host's."""
    prefix = build.bindir.parent
    return min([*prefix.glob("lib*/libpq.so.5"), *prefix.glob("lib*/*/libpq.so.5")], default=None)


def _digests(build: Build) -> tuple[str | None, ...]:
    return tuple(file_digest(path) if path else None for path in (pgbench_of(build), libpq_of(build)))
