"""Read a file that may be compressed with gzip, bzip2, xz or zstd."""

from collections.abc import Iterator
from typing import BinaryIO

from xopen import xopen

from pgdrill.errors import PgdrillError

CHUNK_BYTES = 1 << 19  # small enough to stay in the processor's cache
_READ_BYTES = 8192  # small, because the read that meets a truncated end loses its data
_MAX_BYTES = 8 << 30
_MAX_RATIO = 500
_MIN_BYTES_FOR_RATIO = 256 << 20  # the expanded size from which _MAX_RATIO applies


class BadArchive(PgdrillError):
    """The message continues a sentence that starts with the file's name."""


class TruncatedArchive(BadArchive):
    pass


def decompressed_chunks(file: BinaryIO, max_bytes: int = _MAX_BYTES) -> Iterator[bytes]:
    """Yield the decompressed content in chunks. A truncated file yields what is readable, then raises an error."""
    data, total = bytearray(), 0
    try:
        stream = xopen(file, "rb", threads=0)
        if stream is file:
            yield from iter(lambda: file.read(CHUNK_BYTES), b"")
            return
        while piece := stream.read(_READ_BYTES):
            data += piece
            if len(data) >= CHUNK_BYTES:
                total += len(data)
                if total > max_bytes or (
                    total > _MIN_BYTES_FOR_RATIO and file.seekable() and total > _MAX_RATIO * file.tell()
                ):
                    limit = f"{max_bytes >> 20:,} MiB, or of {_MAX_RATIO} times its size"
                    raise BadArchive(f"expands past the limit of {limit}. If that is right, unpack it first")
                yield bytes(data)
                data.clear()
    except EOFError:
        yield bytes(data)
        raise TruncatedArchive("is a compressed file that is cut short") from None
    except BadArchive:
        raise
    except Exception as error:  # each format's library has errors of its own
        if isinstance(error, OSError) and error.errno:
            raise
        raise BadArchive(f"is a damaged compressed file: {error}") from None
    yield bytes(data)
