"""Put the diffs of a saved thread in the order in which they apply, or refuse them if they are not one series."""

import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass

from pgdrill.errors import UsageError
from pgdrill.postgres.builds.mail import Diff

_MAX_PATCHES = 200

_TAG = re.compile(r"\[[^\]]*\b(?:PATCH|RFC)[^\]]*\]", re.IGNORECASE)
_VERSION = re.compile(r"(?:(?<![a-z0-9])|(?<=PATCH))v(\d{1,9})(?![a-z0-9])", re.IGNORECASE)
_NUMBER_IN_NAME = re.compile(r"(?:^|[-_])(0\d{3})[-_.]")
_NUMBER_IN_FOLDER = re.compile(r"^(?:v\d+[-_])?(\d{1,3})[-_.]")
_NUMBER_IN_TAG = re.compile(r"\b(\d{1,9})/(\d{1,9})\b")
_CHANGED_FILE = re.compile(rb"^(?:\+\+\+|---) (?:[^/\s]+/)??((?:src|contrib|doc)/\S+|[^/\s]+)(?=\s)", re.MULTILINE)


@dataclass(frozen=True)
class _Member:
    diff: Diff
    version: int
    number: int | None
    total: int | None  # how many patches its series has, by its subject
    title: str
    files: frozenset[bytes]


def in_series_order(diffs: Sequence[Diff], source: str) -> list[Diff]:
    """Sort the diffs of the file that `source` names. A diff that was sent twice is kept once."""
    distinct: dict[bytes, Diff] = {}
    for diff in diffs:
        distinct.setdefault(diff.text, diff)
    if len(distinct) > _MAX_PATCHES:
        raise UsageError(f"{source} holds {len(distinct):,} patches, and the limit is {_MAX_PATCHES}")
    members = [_describe(diff) for diff in distinct.values()]
    listing = "".join(f"\n  {_location(member.diff)}" for member in members)
    if any(_compete(first, second) for first, second in itertools.combinations(members, 2)):
        raise UsageError(f"{source} holds versions that compete. Save the mails or patches of one version:{listing}")
    if all(member.number is not None for member in members):
        members.sort(key=lambda member: member.number or 0)
        if missing := _missing(members):
            hint = "To leave a patch out, join the others' files with +"
            raise UsageError(f"{source} lacks patch {missing} of its series. {hint}. It holds:{listing}")
    return [member.diff for member in members]


def name_of(diff: Diff) -> str:
    return diff.file_name or diff.subject or "a diff"


def is_cover_letter(file_name: str) -> bool:
    """A cover letter is no patch, although it may show a diff from the series' last version."""
    return "0000-cover-letter" in file_name


def _location(diff: Diff) -> str:
    return f"mail {diff.mail}: {name_of(diff)}" if diff.mail and not diff.in_folder else name_of(diff)


def _describe(diff: Diff) -> _Member:
    is_reply = re.match(r"(?i)(re|aw):", diff.subject)  # Its subject is the thread's, and does not describe the diff.
    match = _TAG.search(diff.subject)
    tag = match[0] if match and not is_reply else ""
    version = _VERSION.search(diff.file_name) or _VERSION.search(tag)
    in_name, in_tag = _NUMBER_IN_NAME.search(diff.file_name), _NUMBER_IN_TAG.search(tag)
    number = in_name or (_NUMBER_IN_FOLDER.search(diff.file_name) if diff.in_folder else None) or in_tag
    return _Member(
        diff=diff,
        version=int(version[1]) if version else 1,
        number=int(number[1]) if number else None,
        total=int(in_tag[2]) if in_tag else None,
        title=_TAG.sub("", diff.subject).strip(),
        files=frozenset(_CHANGED_FILE.findall(diff.text)),
    )


def _compete(first: _Member, second: _Member) -> bool:
    """Tell whether one of the two patches replaces the other, as far as can be told."""
    same_mail = first.diff.mail == second.diff.mail
    if first.number is not None and second.number is not None:
        same_attachment = same_mail and first.diff.file_name == second.diff.file_name and first.title != second.title
        repeats_number = first.number == second.number and not same_attachment
        return repeats_number or (first.version != second.version and not same_mail)
    if first.version != second.version:
        return True
    different_commits = first.diff.is_commit and second.diff.is_commit and first.title != second.title
    in_one_series = same_mail or (different_commits and not (first.diff.file_name or second.diff.file_name))
    return not in_one_series and not first.files.isdisjoint(second.files)


def _missing(members: Sequence[_Member]) -> int | None:
    """Return the first gap in a series that came in several mails. A single mail may leave patches out on purpose."""
    if len({member.diff.mail for member in members}) < 2:
        return None
    numbers = {member.number or 0 for member in members}
    last = max(*numbers, *(member.total or 0 for member in members))
    return next((number for number in range(1, last + 1) if number not in numbers), None)
