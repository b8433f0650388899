"""Compile a tree, starting from the objects of an earlier one where that is safe.

Trees whose build system and recipe are the same form a family, which keeps one compiled tree. A build works on
a copy of it, always at the same path because configure records that, and rewrites only the files that differ.
make's header dependencies do the rest. The kept tree is replaced by a rename, so no interruption can spoil it.
"""

import json
import os
import re
import shutil
from pathlib import Path

from pgdrill.builds import cache, make
from pgdrill.system import process, progress

_BUILD_SYSTEM = re.compile(r"(^|/)((GNU)?[Mm]akefile[^/]*|[^/]*\.(mk|in))$|^(configure$|config/|src/template/)")
_NEVER_BUILT = ("doc/", "contrib/", "src/test/modules/", "src/tools/msvc/")
_FAMILIES_KEPT = 6
_LISTING = "pgdrill-sources.json"

Listing = dict[str, str]
"""The digest of each source file, by its path in the tree."""


def compile_tree(source: Path, recipe: make.Recipe, prefix: Path, *, name: str, keep: bool) -> None:
    """Compile `source` and install it as `prefix`. With `keep`, its objects replace those of its family."""
    listing = _list(source)
    build_system = [item for item in listing.items() if _BUILD_SYSTEM.search(item[0])]
    family = cache.key(
        [item for item in build_system if not item[0].startswith(_NEVER_BUILT)],
        recipe.identity,
        str(cache.area("work")),
    )
    kept = cache.area("objects") / family
    with cache.workspace(family) as (work, lock):
        tree = work / "postgresql"
        if kept.is_dir():
            os.utime(kept)
            _copy(kept, tree)
            stale = _update(tree, source, listing)
        else:
            _copy(source, tree)
            progress.say(f"Configuring {name}")
            make.configure(tree, recipe, lock)
            stale, keep = list(listing), True
        make.install(tree, recipe, lock, name, stale).rename(prefix)
        if keep:
            (tree / _LISTING).write_text(json.dumps(listing))
            if kept.is_dir():
                kept.rename(work / "replaced")
            tree.rename(kept)
    _drop_old_families()


def _copy(tree: Path, to: Path) -> None:
    process.run(["cp", "-a", "--reflink=auto", tree, to], timeout=1800)


def _list(tree: Path) -> Listing:
    files = sorted(path for path in tree.rglob("*") if path.is_file())
    return {str(path.relative_to(tree)): cache.file_digest(path) for path in files}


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


def _drop_old_families() -> None:
    with cache.workspace("old-objects") as (trash, _):
        families = sorted(os.scandir(cache.area("objects")), key=lambda family: -family.stat().st_mtime)
        for family in families[_FAMILIES_KEPT:]:
            with cache.if_unused(family.name) as unused:
                if unused:
                    Path(family).rename(trash / family.name)
