"""From specs to installs, compiling what is not cached."""

import functools
import shutil
from pathlib import Path

from pgdrill.builds import cache, make, objects, prefixes, sources
from pgdrill.builds.build import Build
from pgdrill.builds.patches import apply_patch
from pgdrill.builds.releases import release_tarball
from pgdrill.builds.specs import Spec, parse_release
from pgdrill.errors import PgdrillError, UsageError
from pgdrill.system import process

_TOOLS = ("make", "patch", "tar")


def provide_builds(specs: list[Spec], source: str | None, *, assertions: bool = False) -> list[Build]:
    """One build a spec. With `assertions`, those that pgdrill compiles are made for checking, not for measuring.

    Whatever can fail quickly does so before the first compile, which takes minutes.
    """
    recipe = make.CHECKING if assertions else make.MEASURING
    builds = {spec.name: _existing(spec.name, spec.bindir) for spec in specs if spec.bindir}
    find = functools.cache(functools.partial(_find_source, source))
    wanted = [(spec, find(spec.git_ref, spec.release)) for spec in specs if spec.needs_compiler]
    missing = [pair for pair in wanted if not (cache.area("builds") / _key(*pair, recipe)).is_dir()]
    if wanted:
        prefixes.require_reachable(cache.area("builds"), "set PGDRILL_CACHE to a folder elsewhere")
    if missing and (absent := [tool for tool in _TOOLS if not shutil.which(tool)]):
        raise PgdrillError(f"compiling PostgreSQL needs {' and '.join(absent)}: run `pgdrill setup`")
    for spec, origin in missing[1:]:
        if spec.patches:
            with cache.workspace(f"trial-{_key(spec, origin, recipe)}") as (work, _):
                _patched_tree(spec, origin, work)
    builds |= {spec.name: _compiled(spec, origin, recipe) for spec, origin in wanted}
    return [builds[spec.name] for spec in specs]


def _existing(name: str, bindir: Path) -> Build:
    prefixes.require_reachable(bindir, "install PostgreSQL somewhere open, such as /opt")
    return Build(bindir, prefixes.describe(bindir, name, f"install {bindir.parent}"))


def _find_source(source: str | None, git_ref: str | None, release: str | None) -> sources.Source:
    if git_ref:
        if not source:
            raise UsageError(f"git:{git_ref} needs a git checkout of PostgreSQL: name it with --source")
        return sources.commit_source(Path(source).resolve(), git_ref)
    if release or not source:
        return sources.tarball_source(release_tarball(release))
    if source.startswith("release:"):
        return sources.tarball_source(release_tarball(parse_release(source)))
    path = Path(source).resolve()
    if not path.exists():
        raise UsageError(f"--source {source} does not exist. It is a tarball, a folder, a git checkout or release:18")
    return sources.folder_source(path) if path.is_dir() else sources.tarball_source(path)


def _key(spec: Spec, source: sources.Source, recipe: make.Recipe) -> str:
    return cache.key(source.identity, [patch.identity for patch in spec.patches], recipe.identity)


def _compiled(spec: Spec, source: sources.Source, recipe: make.Recipe) -> Build:
    def fill(into: Path) -> None:
        tree = _patched_tree(spec, source, into.parent)
        objects.compile_tree(tree, recipe, into, name=spec.name, keep=not spec.patches)
        process.run(["chmod", "-R", "a+rX", into])

    bindir = cache.entry("builds", _key(spec, source, recipe), fill) / "bin"
    info = prefixes.describe(bindir, spec.name, source.label)
    info.patches = [patch.record(info.major) for patch in spec.patches]
    return Build(bindir, info)


def _patched_tree(spec: Spec, source: sources.Source, work: Path) -> Path:
    tree = work / "source"
    source.export(tree)
    for patch in spec.patches:
        apply_patch(patch, tree, sources.major_version(tree))
    return tree
