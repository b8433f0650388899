"""Find the diffs in a file: a bare diff, a saved mail, an mbox, or an archive. Any of them may be compressed."""

import codecs
import email
import email.policy
import io
import re
import tarfile
import zipfile
import zlib
from dataclasses import dataclass, replace
from pathlib import PurePosixPath

from pgdrill.system.compressed import BadArchive, decompressed_chunks

MAX_PATCH_BYTES = 256 << 20
_MAX_NESTING = 6  # of mails and archives within each other

# Like git's mailsplit, this asks for a date. `mailbox.mbox` would also split at a sentence that starts with "From".
_NEXT_MAIL = re.compile(rb"^(?=From \S+ .{0,40}\d:\d\d.{0,20} \d{4}.{0,20}\n[\w-]+:)", re.MULTILINE)
_MAIL_HEADER = re.compile(rb"(?:From \S+ .*\n)?(?:[\w-]+:.*\n|[ \t].*\n)*?(?i:Subject|From|Content-Type):")
_GIT_COMMIT = re.compile(rb"From [0-9a-f]{40,64} Mon Sep 17 00:00:00 2001\n")
_HUNK = re.compile(rb"^(@@ -\d|\*{15}|diff --git )", re.MULTILINE)
_WHOLE_DIFF = re.compile(rb"^(\+\+\+ .*\n@@ -\d|--- .*\n\*{15}|rename to |new mode )", re.MULTILINE)


@dataclass(frozen=True)
class Diff:
    text: bytes = b""
    file_name: str = ""  # the name of the attachment or archive member
    subject: str = ""  # the subject of the innermost mail or commit that holds the diff
    mail: int = 0  # the number of the outermost mail that holds the diff, from 1
    is_commit: bool = False  # whether `git format-patch` wrote it
    in_folder: bool = False  # whether it is a file in a folder of patches, where each file counts as a mail


class DiffFinder:
    """Searches one file, within one limit on the bytes that it expands to. Raises BadArchive."""

    def __init__(self) -> None:
        self._bytes_left = MAX_PATCH_BYTES
        self._mails = 0

    def find(self, data: bytes, where: Diff = Diff(), depth: int = 0) -> list[Diff]:
        """Return the diffs in the file's order. `where` describes the mail or archive that `data` came from."""
        if depth > _MAX_NESTING:
            raise BadArchive(f"holds mails or archives more than {_MAX_NESTING} deep")
        data = self._counted(b"".join(decompressed_chunks(io.BytesIO(data), MAX_PATCH_BYTES)))
        if (members := self._members(data)) is not None:
            found = (self.find(content, replace(where, file_name=name), depth + 1) for name, content in members)
            return [diff for diffs in found for diff in diffs]
        must_be_text = not depth or re.search(r"\.(patch|diff)\b", where.file_name)
        if must_be_text and data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            raise BadArchive("is in UTF-16: save it as UTF-8")
        text = _with_unix_line_ends(data.removeprefix(codecs.BOM_UTF8))
        if not _MAIL_HEADER.match(text.lstrip(b"\n")):
            return [replace(where, text=text)] if _HUNK.search(text) else []
        mails = [mail for mail in _NEXT_MAIL.split(text.lstrip(b"\n")) if mail]
        return [diff for mail in mails for diff in self._in_mail(mail, where, depth)]

    def _in_mail(self, text: bytes, where: Diff, depth: int) -> list[Diff]:
        """A mail's body counts only if nothing is attached and the body has a whole diff, not a quoted hunk."""
        mail = email.message_from_bytes(text, policy=email.policy.default)
        self._mails += 1
        subject = " ".join(str(mail.get("Subject", "")).split()) or where.subject
        where = replace(where, subject=subject, mail=where.mail or self._mails, is_commit=bool(_GIT_COMMIT.match(text)))
        if where.is_commit and not mail.is_multipart() and mail.get("Content-Transfer-Encoding", "8bit") == "8bit":
            return [replace(where, text=text)] if _HUNK.search(text) else []
        attached, bodies = [], []
        for part in mail.walk():
            if part.is_multipart() or part.get_content_type() == "text/html":  # HTML only repeats the plain text.
                continue
            name, content = PurePosixPath(part.get_filename("")).name, part.get_payload(decode=True)
            assert isinstance(content, bytes)
            if name or part.get_content_type() != "text/plain":
                attached += self.find(content, replace(where, file_name=name), depth + 1)
            elif _WHOLE_DIFF.search(body := _with_unix_line_ends(content)):
                bodies.append(replace(where, text=body))
        return attached or bodies

    def _members(self, data: bytes) -> list[tuple[str, bytes]] | None:
        """Return the files of a tar or zip archive, sorted by name, or None if `data` is neither."""
        files = []
        try:
            if data.startswith(b"PK\3\4"):
                with zipfile.ZipFile(io.BytesIO(data)) as archive:
                    for name in archive.namelist():
                        files.append((name, self._counted(archive.open(name).read(self._bytes_left + 1))))
            elif data[257:262] == b"ustar":
                with tarfile.open(fileobj=io.BytesIO(data)) as tar:
                    for member in tar:
                        if member.isfile() and (file := tar.extractfile(member)):
                            files.append((member.name, self._counted(file.read(self._bytes_left + 1))))
            else:
                return None
        except (zipfile.BadZipFile, tarfile.TarError, zlib.error, EOFError, RuntimeError, ValueError) as error:
            raise BadArchive(f"holds an archive that cannot be read: {error}") from None
        return [(PurePosixPath(name).name, content) for name, content in sorted(files)]

    def _counted(self, data: bytes) -> bytes:
        self._bytes_left -= len(data)
        if self._bytes_left < 0:
            raise BadArchive(f"expands past the limit of {MAX_PATCH_BYTES >> 20} MiB")
        return data


def _with_unix_line_ends(data: bytes) -> bytes:
    text = re.sub(rb"\r\n?", b"\n", data)
    return text if text.endswith(b"\n") else text + b"\n"
