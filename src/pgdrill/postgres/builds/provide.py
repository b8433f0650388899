"""From specs to installs, compiling what is not cached."""

import contextlib
import dataclasses
import functools
import shutil
from pathlib import Path

from msgspec.structs import replace

from pgdrill.errors import PgdrillError, UsageError
from pgdrill.postgres.builds import cache, objects, prefixes, sources
from pgdrill.postgres.builds.build import Build, BuildFailed, keep_source
from pgdrill.postgres.builds.patches import apply_patch
from pgdrill.postgres.builds.recipe import NO_OPTIONS, BuildOptions, Recipe
from pgdrill.postgres.builds.releases import default_tarball, release_tarball
from pgdrill.postgres.builds.sandbox import sandbox
from pgdrill.postgres.builds.specs import Spec, parse_release
from pgdrill.system import process
from pgdrill.system.paths import cache_dir

_STOCK = Spec("stock")
_MAX_DIFF_BYTES = 2_000_000


def provide_builds(
    specs: list[Spec], source: str | None, options: BuildOptions = NO_OPTIONS, *, assertions: bool = False
) -> list[Build]:
    """Return a build for each spec. With `assertions`, pgdrill compiles them for checking, not for measuring.

    Whatever can fail quickly does so before the first compile, which takes minutes.
    """
    if options.words() and not any(spec.needs_compiler for spec in specs):
        raise UsageError(
            f"{options.words()[0]} is for builds that pgdrill compiles, and these are all installed already"
        )
    if any(patch.changes_contrib for spec in specs for patch in spec.patches):
        options = options.with_contrib()  # for the baseline too, since the scenario will use it there
    recipe = Recipe(options, for_checking=assertions)
    builds = {spec.name: _existing_install(spec.name, spec.bindir) for spec in specs if spec.bindir}
    shipped = any(patch.ends_at_newest_patched for spec in specs if not spec.release for patch in spec.patches)
    find = functools.cache(functools.partial(find_source, source, shipped_patches=shipped))
    to_compile = [(spec, find(spec.git_ref, spec.release)) for spec in specs if spec.needs_compiler]
    missing = [pair for pair in to_compile if not (cache_dir("builds") / _key(*pair, recipe)).is_dir()]
    if to_compile:
        prefixes.require_reachable(cache_dir("builds"), "set PGDRILL_CACHE to a folder elsewhere")
    if missing and (absent := [tool for tool in ("make", "patch", "tar") if not shutil.which(tool)]):
        raise PgdrillError(f"compiling PostgreSQL needs {' and '.join(absent)}: run `pgdrill setup`")
    for spec, origin in missing[1:]:  # The first is patched before any compile anyway.
        if spec.patches:
            with cache.workspace(f"trial-{_key(spec, origin, recipe)}") as (work, _):
                _patched_tree(spec, origin, work)
    builds |= {spec.name: _compiled(spec, origin, recipe) for spec, origin in to_compile}
    anchor = next((origin.commit for _, origin in to_compile if origin.commit), None)
    for spec, origin in to_compile:
        if anchor and origin.commit and source:
            builds[spec.name] = _anchored(builds[spec.name], Path(source).resolve(), anchor, origin)
    return [builds[spec.name] for spec in specs]


def _anchored(build: Build, repository: Path, anchor: str, source: sources.Source) -> Build:
    """Record a build as a patch to the baseline's commit, `anchor`, which is the one that others are likely to have."""
    changes = sources.changes_since(repository, anchor, source) if source.edited or source.commit != anchor else b""
    if len(changes) > _MAX_DIFF_BYTES:
        anchor, changes = str(source.commit), b""
    patches = ((f"{build.info.name}.patch", changes), *build.patches) if changes else build.patches
    return dataclasses.replace(build, info=replace(build.info, origin=f"git:{anchor}"), patches=patches)


def _existing_install(name: str, bindir: Path) -> Build:
    prefixes.require_reachable(bindir, "install PostgreSQL somewhere open, such as /opt")
    info = prefixes.describe(bindir, name, f"install {bindir.parent}")
    return Build(bindir, replace(info, origin=str(bindir.parent)))


def find_source(
    source: str | None, git_ref: str | None, release: str | None, *, shipped_patches: bool = False
) -> sources.Source:
    if git_ref:
        if not source:
            raise UsageError(f"git:{git_ref} needs a git checkout of PostgreSQL: name it with --source")
        return sources.commit_source(Path(source).resolve(), git_ref)
    if release or not source:
        return sources.tarball_source(release_tarball(release) if release else default_tarball(shipped_patches))
    if source.startswith("release:"):
        return sources.tarball_source(release_tarball(parse_release(source)))
    path = Path(source).resolve()
    if not path.exists():
        raise UsageError(f"--source {source} does not exist. It is a tarball, a folder, a git checkout or release:18")
    return sources.folder_source(path) if path.is_dir() else sources.tarball_source(path)


def _key(spec: Spec, source: sources.Source, recipe: Recipe) -> str:
    holds = "with source and pg_waldump" if recipe.for_checking else "with source"
    if recipe.has_contrib:
        holds += " and contrib"
    return cache.key(source.identity, [patch.identity for patch in spec.patches], recipe.identity, holds)


def _compiled(spec: Spec, source: sources.Source, recipe: Recipe) -> Build:
    def fill(into: Path) -> None:
        tree = _patched_tree(spec, source, into.parent)
        if spec.patches:
            _prepare_objects(objects.family_of(tree, recipe), source, recipe)
        objects.compile_tree(tree, recipe, into, name=spec.name, tarball=source.tarball, keep=not spec.patches)
        keep_source(tree, into, contrib=recipe.has_contrib)
        process.run(["chmod", "-R", "a+rX", into])

    bindir = cache.entry("builds", _key(spec, source, recipe), fill) / "bin"
    info = prefixes.describe(bindir, spec.name, source.label)
    info.patches = [patch.record(info.major) for patch in spec.patches]
    info.origin, info.options = f"release:{info.version}", recipe.options.words()
    texts = tuple((patch.name, patch.text(info.major)) for patch in spec.patches)
    return Build(bindir, info, texts, functools.partial(_compiled, _STOCK, source, recipe) if texts else None)


def _prepare_objects(family: str, source: sources.Source, recipe: Recipe) -> None:
    """Compile the unpatched source if this family can reuse its objects. It may fail to compile without the patch."""
    if not objects.reusable_tree(family, source.tarball):
        with cache.workspace(f"unpatched-{family}") as (work, _), contextlib.suppress(BuildFailed):
            tree = _patched_tree(_STOCK, source, work)
            if objects.family_of(tree, recipe) == family and not objects.reusable_tree(family, source.tarball):
                objects.compile_tree(tree, recipe, work / "prefix", name="stock", tarball=source.tarball, keep=True)


def _patched_tree(spec: Spec, source: sources.Source, work: Path) -> Path:
    tree = work / "patching" / "source"
    tree.parent.mkdir()
    source.export(tree)
    major = sources.major_version(tree)
    with sandbox(tree.parent) as box:
        for patch in spec.patches:
            apply_patch(patch, tree, major, box)
    return tree
