"""Compile a tree, starting from the objects of an earlier one where that is safe.

Trees whose build system and recipe are the same form a family. A build works on a copy of a compiled tree of its
family, always at the same path because configure records that, and rewrites only the files that differ. make's header
dependencies do the rest. A kept tree is replaced by a rename, so no interruption can spoil it.

A build can do anything to its own tree. So no patched tree is kept, and a tarball is built only from its own objects.
"""

import json
import os
import re
import shutil
from pathlib import Path

from pgdrill.postgres.builds import cache, make
from pgdrill.postgres.builds.recipe import Recipe
from pgdrill.system import process
from pgdrill.system.paths import cache_dir

_BUILD_SYSTEM = re.compile(r"(^|/)((GNU)?[Mm]akefile[^/]*|[^/]*\.(mk|in))$|^(configure$|config/|src/template/)")
# A change to the build system in these folders leaves the rest of a compiled tree good.
_APART = ("doc/", "contrib/", "src/test/modules/", "src/tools/msvc/")
_TREES_KEPT = 8
_LISTING = "pgdrill-sources.json"

Listing = dict[str, str]  # the digest of each source file, by its path in the tree


def compile_tree(source: Path, recipe: Recipe, prefix: Path, *, name: str, tarball: str, keep: bool) -> None:
    """Compile `source` and install it as `prefix`. `tarball` is the digest of its tarball, or empty."""
    listing = _digest_files(source)
    family = _family(listing, recipe)
    destination = cache_dir("objects") / f"{family}-{tarball[:16] or 'folder'}"
    with cache.workspace(family) as (work, lock):
        tree = work / "postgresql"
        if reusable := reusable_tree(family, tarball):
            os.utime(reusable)
        process.run(["cp", "-a", "--reflink=auto", reusable or source, tree], timeout=1800)
        stale = _update(tree, source, listing) if reusable else list(listing)
        make.install(tree, recipe, lock, name, stale, configured=bool(reusable)).rename(prefix)
        if keep:
            (tree / _LISTING).unlink(missing_ok=True)
            (tree / _LISTING).write_text(json.dumps(listing))
            if destination.is_dir():
                destination.rename(work / "replaced")
            tree.rename(destination)
    _drop_old_trees()


def family_of(source: Path, recipe: Recipe) -> str:
    return _family(_digest_files(source, _BUILD_SYSTEM), recipe)


def _family(listing: Listing, recipe: Recipe) -> str:
    paths = [path for path in listing if _BUILD_SYSTEM.search(path) and not path.startswith(_APART)]
    return cache.key([(path, listing[path]) for path in paths], recipe.identity, str(cache_dir("work")))


def reusable_tree(family: str, tarball: str) -> Path | None:
    """Return the compiled tree to start from. A tarball takes only its own; a folder prefers a folder's."""
    candidates = cache_dir("objects").glob(f"{family}-{tarball[:16] or '*'}")
    return max(candidates, key=lambda path: path.name.endswith("folder"), default=None)


def _digest_files(tree: Path, pattern: re.Pattern[str] | None = None) -> Listing:
    names = (str(path.relative_to(tree)) for path in sorted(tree.rglob("*")) if path.is_file())
    return {name: cache.file_digest(tree / name) for name in names if not pattern or pattern.search(name)}


def _update(tree: Path, source: Path, listing: Listing) -> list[str]:
    """Make the sources in `tree` those of `source`. Return the files that may have to be compiled again."""
    before: Listing = json.loads((tree / _LISTING).read_text())
    for path in before.keys() - listing.keys():
        (tree / path).unlink(missing_ok=True)
        if path.endswith(".c"):
            (tree / path).with_suffix(".o").unlink(missing_ok=True)
    changed = [path for path, digest in listing.items() if before.get(path) != digest]
    for path in changed:
        (tree / path).parent.mkdir(parents=True, exist_ok=True)
        (tree / path).unlink(missing_ok=True)
        shutil.copy(source / path, tree / path)  # The copy's date is later than every object's.
    for path in changed:
        if path.startswith("contrib/") and _BUILD_SYSTEM.search(path):  # make does not notice a change of flags.
            for compiled in list((tree / path).parent.rglob("*.o")):
                compiled.unlink()
    return list(listing) if any(path.endswith(".h") for path in changed) else changed


def _drop_old_trees() -> None:
    with cache.workspace("old-objects") as (trash, _):
        trees = sorted(os.scandir(cache_dir("objects")), key=lambda tree: -tree.stat().st_mtime)
        for tree in trees[_TREES_KEPT:]:
            with cache.if_unused(tree.name.partition("-")[0]) as unused:
                if unused:
                    Path(tree).rename(trash / tree.name)
