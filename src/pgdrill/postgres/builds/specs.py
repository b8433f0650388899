"""What `--build` asks for."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from pgdrill.errors import UsageError
from pgdrill.postgres.builds.patches import Patch, patch_files, read_patches, shipped_names, shipped_patch
from pgdrill.postgres.builds.prefixes import find_bindir
from pgdrill.postgres.versions import OLDEST_MAJOR

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.:+-]{0,39}")


@dataclass(frozen=True)
class Spec:
    name: str
    bindir: Path | None = None  # The bin folder of an install. If None, the fields below say what to compile.
    git_ref: str | None = None
    release: str | None = None
    patches: tuple[Patch, ...] = ()

    @property
    def needs_compiler(self) -> bool:
        return self.bindir is None


def parse_specs(texts: list[str]) -> list[Spec]:
    specs = [_parse(text) for text in texts]
    names = [spec.name for spec in specs]
    for name in names:
        if names.count(name) > 1:
            raise UsageError(f"two builds are called {name}: give each its own name, as in a=stock and b=stock")
    return specs


def parse_release(text: str) -> str:
    """Return the version in `release:17` or `release:17.5`."""
    match = re.fullmatch(r"release:(([1-9][0-9]?)(\.[0-9]{1,2})?)", text)
    if not match or int(match[2]) < OLDEST_MAJOR:
        raise UsageError(f"{text}: expected a version from {OLDEST_MAJOR} on, such as release:17 or release:17.5")
    return match[1]


def _parse(text: str) -> Spec:
    name, named, what = text.partition("=")
    if not _NAME.fullmatch(name):
        if name and not named:
            raise UsageError(f"the build {text} needs a name, as in mine={text}")
        raise UsageError(f"the build name '{name}' must be a letter or digit, then up to 39 letters, digits and _.:+-")
    what = what if named else name
    if what not in ("stock", *shipped_names()) and (path := _existing_path(what)):
        is_install = path.is_dir() and not patch_files(path)
        return Spec(name, bindir=find_bindir(path)) if is_install else Spec(name, patches=tuple(read_patches(path)))

    base, *rest = parts = what.split("+")
    if "" in parts or base == "git:":
        raise UsageError(f"the build {text} is incomplete")
    git_ref = base.removeprefix("git:") if base.startswith("git:") else None
    release = parse_release(base) if base.startswith("release:") else None
    names = rest if git_ref or release or base == "stock" else parts
    patches = tuple(patch for part in names for patch in _patches(part))
    lockless = next((patch.name for patch in patches if patch.drops_commit_lock), None)
    if lockless and any(patch.needs_commit_lock for patch in patches):
        raise UsageError(
            f"{what}: targeted-wakeup cannot be combined with {lockless}. Its direct advancement moves listeners past "
            "a transaction's stretch of the queue, and only the commit lock keeps other transactions' notifications "
            "out of that stretch: without it they would be lost"
        )
    return Spec(name, git_ref=git_ref, release=release, patches=patches)


def _patches(part: str) -> list[Patch]:
    if part in shipped_names():
        return [shipped_patch(part)]
    path = _existing_path(part)
    if not path:
        raise UsageError(
            f"there is no build or file called {part}. A build is stock, {', '.join(shipped_names())}, or NAME=WHAT: "
            "a patch file, a folder of patches, patches joined by +, an install prefix, git:REF or release:17"
        )
    if path.is_dir() and not patch_files(path):
        raise UsageError(f"{part} is no folder of patches. Patches need source, not an install: name it with --source")
    return read_patches(path)


def _existing_path(text: str) -> Path | None:
    """Return the path if it exists. pathlib would raise on an unknown ~user or a name that is too long."""
    path = os.path.expanduser(text)  # noqa: PTH111
    return Path(path) if os.path.exists(path) else None  # noqa: PTH110
