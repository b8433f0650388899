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
from pgdrill.system import process

_BUILD_SYSTEM = re.compile(r"(^|/)((GNU)?[Mm]akefile[^/]*|[^/]*\.(mk|in))$|^(configure$|config/|src/template/)")
_NEVER_BUILT = ("doc/", "contrib/", "src/test/modules/", "src/tools/msvc/")
_TREES_KEPT = 8
_LISTING = "pgdrill-sources.json"

Listing = dict[str, str]
"""The digest of each source file, by its path in the tree."""


def compile_tree(source: Path, recipe: make.Recipe, prefix: Path, *, name: str, tarball: str, keep: bool) -> None:
    """Compile `source` and install it as `prefix`. `tarball` is the digest of the one that it comes from, if any."""
    listing = _list(source)
    family = _family(listing, recipe)
    own = cache.area("objects") / f"{family}-{tarball[:16] or 'folder'}"
    with cache.workspace(family) as (work, lock):
        tree = work / "postgresql"
        if kept := _kept(family, tarball):
            os.utime(kept)
            _copy(kept, tree)
            stale = _update(tree, source, listing)
        else:
            _copy(source, tree)
            stale = list(listing)
        make.install(tree, recipe, lock, name, stale, configured=bool(kept)).rename(prefix)
        if keep:
            (tree / _LISTING).unlink(missing_ok=True)
            (tree / _LISTING).write_text(json.dumps(listing))
            if own.is_dir():
                own.rename(work / "replaced")
            tree.rename(own)
    _drop_old_trees()


def family_of(source: Path, recipe: make.Recipe) -> str:
    return _family(_list(source, _BUILD_SYSTEM), recipe)


def has_objects(family: str, tarball: str) -> bool:
    return bool(_kept(family, tarball))


def _family(listing: Listing, recipe: make.Recipe) -> str:
    built = [item for item in listing.items() if _BUILD_SYSTEM.search(item[0]) and not item[0].startswith(_NEVER_BUILT)]
    return cache.key(built, recipe.identity, str(cache.area("work")))


def _kept(family: str, tarball: str) -> Path | None:
    """For a folder its own, or else any tarball's."""
    found = cache.area("objects").glob(f"{family}-{tarball[:16] or '*'}")
    return max(found, key=lambda path: path.name.endswith("folder"), default=None)


def _copy(tree: Path, to: Path) -> None:
    process.run(["cp", "-a", "--reflink=auto", tree, to], timeout=1800)


def _list(tree: Path, wanted: re.Pattern[str] | None = None) -> Listing:
    names = (str(path.relative_to(tree)) for path in sorted(tree.rglob("*")) if path.is_file())
    return {name: cache.file_digest(tree / name) for name in names if not wanted or wanted.search(name)}


def _update(tree: Path, source: Path, listing: Listing) -> list[str]:
    """Make the sources in `tree` those of `source`. Returns the files that may have to be compiled again."""
    before: Listing = json.loads((tree / _LISTING).read_text())
    for path in before.keys() - listing.keys():
        (tree / path).unlink(missing_ok=True)
        if path.endswith(".c"):
            (tree / path).with_suffix(".o").unlink(missing_ok=True)
    changed = [path for path, digest in listing.items() if before.get(path) != digest]
    for path in changed:
        (tree / path).parent.mkdir(parents=True, exist_ok=True)
        (tree / path).unlink(missing_ok=True)
        shutil.copy(source / path, tree / path)  # dated now, so later than every object
    return list(listing) if any(path.endswith(".h") for path in changed) else changed


def _drop_old_trees() -> None:
    with cache.workspace("old-objects") as (trash, _):
        trees = sorted(os.scandir(cache.area("objects")), key=lambda tree: -tree.stat().st_mtime)
        for tree in trees[_TREES_KEPT:]:
            with cache.if_unused(tree.name.partition("-")[0]) as unused:
                if unused:
                    Path(tree).rename(trash / tree.name)
