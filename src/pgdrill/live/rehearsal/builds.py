"""Choose the PostgreSQL that a twin runs on, and the one that it upgrades to."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import msgspec

from pgdrill.errors import UsageError
from pgdrill.live.rehearsal.fixes import BASELINE, UPGRADE
from pgdrill.postgres.builds.build import Build
from pgdrill.postgres.builds.prefixes import find_bindir, packaged_installs
from pgdrill.postgres.builds.provide import provide_builds
from pgdrill.postgres.builds.specs import Spec, parse_release, parse_specs
from pgdrill.postgres.versions import NEWEST_RELEASE


def baseline_spec(what: str | None, major: int) -> Spec:
    """`what` is the value of `--build`. The run folder may come from anyone, so no path in it is ever run."""
    if what:
        [spec] = parse_specs([f"{BASELINE}={what}"])
        if not (spec.bindir or spec.release):
            raise UsageError(f"--build {what}: expected an install prefix, or a release such as release:{major}")
        return spec
    if bindir := packaged_installs().get(major):
        return Spec(BASELINE, bindir=bindir)
    return Spec(BASELINE, release=str(major))


def upgrade_spec(source: str | None, major: int, *, may_compile: bool) -> Spec | None:
    """Without `source`, take the newest release. Return None if it would have to be compiled, and may not be."""
    if source and source.startswith("release:"):
        return Spec(UPGRADE, release=parse_release(source))
    if source:
        is_install = Path(source, "bin", "postgres").is_file()
        return Spec(UPGRADE, bindir=find_bindir(Path(source)) if is_install else None)
    installs = packaged_installs()
    if (newest := max(installs, default=0)) > major:
        return Spec(UPGRADE, bindir=installs[newest])
    if may_compile and major >= NEWEST_RELEASE:
        raise UsageError(f"--try upgrade: pgdrill knows no release after {major}. Name one with --source")
    return Spec(UPGRADE, release=str(NEWEST_RELEASE)) if may_compile else None


def provide_twin_builds(
    baseline: Spec, fixes: Sequence[str], upgrade: Spec | None, source: str | None, major: int
) -> list[Build]:
    """Return the baseline, and a build named after each fix. All but the upgrade are the baseline's programs."""
    base, *upgraded = provide_builds([baseline, *([upgrade] if upgrade else [])], source)
    if base.info.major != major:
        raise UsageError(f"--build is PostgreSQL {base.info.major}, and the server ran {major}")
    renamed = [replace(base, info=msgspec.structs.replace(base.info, name=name)) for name in fixes if name != UPGRADE]
    return [base, *renamed, *upgraded]
