"""Patches: the shipped experiments and users' files."""

import hashlib
import re
from dataclasses import dataclass
from pathlib import Path

from pgdrill.errors import UsageError
from pgdrill.postgres.builds.errors import BuildFailed
from pgdrill.postgres.builds.mail import MOST_BYTES, DiffFinder
from pgdrill.postgres.builds.sandbox import Sandbox
from pgdrill.postgres.builds.series import in_series_order, name_of
from pgdrill.runs import schema
from pgdrill.system import process
from pgdrill.system.compressed import BadArchive
from pgdrill.system.paths import PATCHES
from pgdrill.system.progress import say, warn
from pgdrill.system.text import printable

NEWEST_PATCHED = 18
"""The last major version that the shipped patches are written for."""

_COMMIT_LOCK = rb"\s*LockSharedObject\(DatabaseRelationId, InvalidOid, 0,"
_REJECT_LINES = 60


@dataclass(frozen=True)
class Patch:
    name: str
    texts: dict[int, bytes]
    """By the first major version that each is for. The oldest is also tried on older ones."""
    shipped: bool

    def text(self, major: int) -> bytes:
        return self.texts[max((first for first in self.texts if first <= major), default=min(self.texts))]

    def record(self, major: int) -> schema.Patch:
        return schema.Patch(self.name, hashlib.sha256(self.text(major)).hexdigest())

    @property
    def identity(self) -> list[str]:
        return [self.record(first).sha256 for first in sorted(self.texts)]

    @property
    def drops_commit_lock(self) -> bool:
        return any(
            re.search(rb"(?m)^-" + _COMMIT_LOCK, text) and not re.search(rb"(?m)^\+" + _COMMIT_LOCK, text)
            for text in self.texts.values()
        )

    @property
    def needs_commit_lock(self) -> bool:
        """Whether this is targeted-wakeup, or an edited copy of it."""
        return any(b"+WakeOrAdvance(" in text for text in self.texts.values())


def shipped_names() -> list[str]:
    return sorted({path.parent.name for path in PATCHES.glob("*/from-*.patch")})


def shipped_patch(name: str) -> Patch:
    files = (PATCHES / name).glob("from-*.patch")
    return Patch(name, {int(path.stem.removeprefix("from-")): path.read_bytes() for path in files}, shipped=True)


def read_patches(path: Path) -> list[Patch]:
    """The diff in a file, or the series in a saved mail, an mbox or an archive."""
    try:
        with path.open("rb") as file:
            diffs = DiffFinder().find(file.read(MOST_BYTES + 1))
    except (OSError, BadArchive) as error:
        raise UsageError(
            f"cannot read the patch {path}: {getattr(error, 'strerror', None) or f'it {error}'}"
        ) from error
    except RecursionError:
        raise UsageError(f"cannot read the patch {path}: its mail has parts within parts without end") from None
    if not diffs:
        raise UsageError(f"{path} is not a patch: it has no hunk. Make one with `git diff` or `git format-patch`")
    series = in_series_order(diffs, str(path))
    if len(series) > 1 or series[0].file_name or series[0].mail > 1:
        say(f"From {path}, applying:" + "".join(f"\n  {printable(name_of(diff))}" for diff in series))
    if len(series) == 1:
        return [Patch(path.name, {0: series[0].text}, shipped=False)]
    return [Patch(printable(name_of(diff)), {0: diff.text}, shipped=False) for diff in series]


def apply_patch(patch: Patch, tree: Path, major: int, box: Sandbox | None = None) -> None:
    """`box` holds the tree's parent."""
    if patch.shipped and major > NEWEST_PATCHED and _wakes_by_channel(tree):
        why = "relies on the commit lock while it fills the queue" if patch.drops_commit_lock else "is too new for it"
        raise BuildFailed(
            f"{patch.name} does not apply: PostgreSQL {major} {why}. Add --source release:{NEWEST_PATCHED}"
        )

    def run(argv: list[str], feed: bytes = b"") -> tuple[int, str]:
        with (box or Sandbox(tree.parent, None, None)).start(argv, tree) as child:
            said = child.communicate(feed)[0]
            return child.returncode, said.decode(errors="replace")

    text = patch.text(major)
    rejects = tree.parent / "rejected-hunks"
    argv = [
        "patch",
        "-p0" if re.search(rb"(?m)^(\+\+\+|---) (src|contrib)/", text) else "-p1",
        "--forward",
        "--batch",
        "--no-backup-if-mismatch",
        f"--reject-file={rejects}",
        *(["--fuzz=0"] if patch.shipped else []),
    ]
    failed, output = run(argv, text)
    said = process.tail(output, 20)
    if failed and patch.shipped and not min(patch.texts) <= major <= NEWEST_PATCHED:
        raise BuildFailed(
            f"{patch.name} does not apply to PostgreSQL {major}: it is written for {min(patch.texts)} to "
            f"{NEWEST_PATCHED}. Add --source release:{NEWEST_PATCHED}"
        )
    if failed:
        unread, kept = run(["cat", str(rejects)])
        lines = [] if unread else kept.splitlines()
        shown = [*lines[:_REJECT_LINES], *(["..."] if len(lines) > _REJECT_LINES else [])]
        hunks = "\n".join(["", "Rejected:", *(f"  {line}" for line in shown)]) if lines else ""
        loosely = ["patch", "-p0", "--forward", "--batch", "--fuzz=0", "--ignore-whitespace", "--dry-run"]
        mangled = lines and not run([*loosely, "-i", str(rejects)])[0]
        cause = " (only its spaces and tabs differ: a mailer or editor may have changed them)" if mangled else ""
        raise BuildFailed(f"{patch.name} does not apply to PostgreSQL {major}{cause}:\n{said}{hunks}")
    if "with fuzz" in output:
        warn(f"{patch.name} fits only loosely; check that it landed in the right place:\n{said}")


def _wakes_by_channel(tree: Path) -> bool:
    """PostgreSQL 19 does, but not the commits of 19devel from before that change."""
    source = tree / "src/backend/commands/async.c"
    return source.is_file() and b"LWTRANCHE_NOTIFY_CHANNEL_HASH" in source.read_bytes()
