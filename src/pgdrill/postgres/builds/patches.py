"""Patches: the shipped experiments and users' files."""

import hashlib
import re
from dataclasses import dataclass, replace
from pathlib import Path

from pgdrill.errors import UsageError
from pgdrill.postgres.builds.build import BuildFailed
from pgdrill.postgres.builds.mail import MAX_PATCH_BYTES, Diff, DiffFinder
from pgdrill.postgres.builds.sandbox import Sandbox
from pgdrill.postgres.builds.series import in_series_order, is_cover_letter, name_of
from pgdrill.postgres.builds.sources import ASYNC_C
from pgdrill.postgres.shipped_patches import shipped_texts
from pgdrill.postgres.versions import NEWEST_PATCHED, TARGETED_WAKEUPS_MARKER
from pgdrill.runs import schema
from pgdrill.system import process
from pgdrill.system.compressed import BadArchive
from pgdrill.system.paths import PATCHES
from pgdrill.system.progress import say, warn
from pgdrill.system.text import printable

_COMMIT_LOCK = rb"\s*LockSharedObject\(DatabaseRelationId, InvalidOid, 0,"
_CONTRIB_FILE = re.compile(rb"(?m)^(\+\+\+|---) (\w+/)?contrib/")
# Hidden files and editors' backups do not match. Authors name a patch .txt to hide it from the commitfest's bot.
_PATCH_NAME = re.compile(r"(?i)([^.#].*\.(patch|diff)|(\w+-)*0\d{3}-.*\.(txt|eml))(\.(gz|bz2|xz|zst))?")
_MAX_REJECT_LINES = 60


@dataclass(frozen=True)
class Patch:
    name: str
    texts: dict[int, bytes]  # By the first major version of each. The oldest is tried on older versions too.
    shipped: bool

    def text(self, major: int) -> bytes:
        return self.texts[max((first for first in self.texts if first <= major), default=min(self.texts))]

    def record(self, major: int) -> schema.Patch:
        return schema.Patch(self.name, hashlib.sha256(self.text(major)).hexdigest())

    @property
    def identity(self) -> list[str]:
        return [self.record(first).sha256 for first in sorted(self.texts)]

    @property
    def ends_at_newest_patched(self) -> bool:
        """Tell whether this is a shipped patch that has no form for PostgreSQL 19."""
        return self.shipped and max(self.texts) <= NEWEST_PATCHED

    @property
    def changes_contrib(self) -> bool:
        return any(_CONTRIB_FILE.search(text) for text in self.texts.values())

    @property
    def drops_commit_lock(self) -> bool:
        return any(
            re.search(rb"(?m)^-" + _COMMIT_LOCK, text) and not re.search(rb"(?m)^\+" + _COMMIT_LOCK, text)
            for text in self.texts.values()
        )

    @property
    def needs_commit_lock(self) -> bool:
        """Tell whether this is targeted-wakeup, or an edited copy of it."""
        return any(b"+WakeOrAdvance(" in text for text in self.texts.values())


def shipped_names() -> list[str]:
    return sorted({path.parent.name for path in PATCHES.glob("*/*.patch")})


def shipped_patch(name: str) -> Patch:
    return Patch(name, shipped_texts(name), shipped=True)


def read_patches(path: Path) -> list[Patch]:
    """Return the diff in a file, or the series in a folder, a saved mail, an mbox or an archive."""
    finder = DiffFinder()
    if path.is_dir():
        diffs = [
            replace(diff, mail=number, in_folder=True)
            for number, file in enumerate(patch_files(path), 1)
            for diff in _diffs_in(file, finder, Diff(file_name=file.name))
        ]
    else:
        diffs = _diffs_in(path, finder, Diff())
    series = in_series_order(diffs, str(path))
    if len(series) > 1 or series[0].file_name or series[0].mail > 1:
        say(f"From {path}, applying:" + "".join(f"\n  {printable(name_of(diff))}" for diff in series))
    if len(series) == 1 and not series[0].in_folder:
        return [Patch(path.name, {0: series[0].text}, shipped=False)]
    return [Patch(printable(name_of(diff)), {0: diff.text}, shipped=False) for diff in series]


def patch_files(folder: Path) -> list[Path]:
    """Return the patches of a series in a folder. An install or a source tree has none, whatever lies at its top."""
    try:
        if any((folder / name).exists() for name in ("bin/postgres", "postgres", ASYNC_C)):
            return []
        files = sorted(path for path in folder.iterdir() if _PATCH_NAME.fullmatch(path.name) and not path.is_dir())
    except OSError as error:
        raise UsageError(f"cannot read {folder}: {error.strerror}") from error
    return [path for path in files if not is_cover_letter(path.name)]


def _diffs_in(path: Path, finder: DiffFinder, where: Diff) -> list[Diff]:
    try:
        with path.open("rb") as file:
            diffs = finder.find(file.read(MAX_PATCH_BYTES + 1), where)
    except (OSError, BadArchive) as error:
        reason = getattr(error, "strerror", None) or f"it {error}"
        raise UsageError(f"cannot read the patch {path}: {reason}") from error
    except RecursionError:
        raise UsageError(f"cannot read the patch {path}: its MIME parts are nested too deeply") from None
    if not (diffs := [diff for diff in diffs if not is_cover_letter(diff.file_name)]):
        raise UsageError(f"{path} is not a patch: it has no hunk. Make one with `git diff` or `git format-patch`")
    return diffs


def apply_patch(patch: Patch, tree: Path, major: int, box: Sandbox | None = None) -> None:
    """Patch `tree`, or raise BuildFailed. `box` is a sandbox of the tree's parent folder."""
    async_c, fix = tree / ASYNC_C, f"Add --source release:{NEWEST_PATCHED}"
    wakes_by_channel = major > NEWEST_PATCHED and async_c.is_file() and TARGETED_WAKEUPS_MARKER in async_c.read_bytes()
    if patch.ends_at_newest_patched and wakes_by_channel:
        why = "relies on the commit lock while it fills the queue" if patch.drops_commit_lock else "is too new for it"
        raise BuildFailed(f"{patch.name} does not apply: PostgreSQL {major} {why}. {fix}")
    box = box or Sandbox(tree.parent, None, None)
    text = patch.text(major)
    rejects = tree.parent / "rejected-hunks"
    strip = "-p0" if re.search(rb"(?m)^(\+\+\+|---) (src|contrib)/", text) else "-p1"
    argv = ["patch", strip, "--forward", "--batch", "--no-backup-if-mismatch", f"--reject-file={rejects}"]
    if patch.shipped:
        argv.append("--fuzz=0")
    failed, output = box.run(argv, tree, text)
    output_tail = process.tail(output, 20)
    if failed and patch.ends_at_newest_patched and not min(patch.texts) <= major <= NEWEST_PATCHED:
        supported = f"{min(patch.texts)} to {NEWEST_PATCHED}"
        raise BuildFailed(f"{patch.name} does not apply to PostgreSQL {major}: it is written for {supported}. {fix}")
    if failed:
        cause, hunks = _explain_rejects(box, tree, rejects)
        raise BuildFailed(f"{patch.name} does not apply to PostgreSQL {major}{cause}:\n{output_tail}{hunks}")
    if "with fuzz" in output:
        warn(f"{patch.name} fits only loosely; check that it landed in the right place:\n{output_tail}")


def _explain_rejects(box: Sandbox, tree: Path, rejects: Path) -> tuple[str, str]:
    """Return two parts of an error message: the likely cause, and the rejected hunks. Either may be empty."""
    unreadable, text = box.run(["cat", rejects], tree)
    if unreadable or not text:
        return "", ""
    lines = text.splitlines()
    if len(lines) > _MAX_REJECT_LINES:
        lines = [*lines[:_MAX_REJECT_LINES], "..."]
    retry = ["patch", "-p0", "--forward", "--batch", "--fuzz=0", "--ignore-whitespace", "--dry-run"]
    still_fails, _ = box.run([*retry, "-i", rejects], tree)
    cause = "" if still_fails else " (only its spaces and tabs differ: a mailer or editor may have changed them)"
    return cause, "\nRejected:" + "".join(f"\n  {line}" for line in lines)
