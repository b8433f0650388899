"""Fetch a PostgreSQL release once: from the distribution's source package, else from postgresql.org."""

import http.client
import os
import re
import shutil
import urllib.request
from pathlib import Path

from pgdrill.errors import PgdrillError
from pgdrill.postgres.builds import apt, cache
from pgdrill.postgres.versions import NEWEST_PATCHED, OLDEST_MAJOR
from pgdrill.system.paths import cache_dir
from pgdrill.system.progress import say


def default_tarball(shipped_patches: bool) -> Path:
    """Return the distribution's own release, or an older one if that is too new for the shipped patches."""
    tarball = release_tarball(None)
    major = int(tarball.name.removeprefix("postgresql-").partition(".")[0])
    if not shipped_patches or major <= NEWEST_PATCHED:
        return tarball
    say(f"The shipped patches do not fit this distribution's PostgreSQL {major}, so the source is {NEWEST_PATCHED}'s.")
    return release_tarball(str(NEWEST_PATCHED))


def release_tarball(requested: str | None) -> Path:
    """Return the newest release of a major version such as "17", exactly "17.5", or for None the distribution's own."""

    def fetch(into: Path) -> None:
        say(f"Fetching the source of PostgreSQL {requested or ''}".rstrip())
        errors: list[str] = []
        if apt.HELPER.exists():
            private_apt = apt.PrivateApt(into.parent / "apt")
            if _from_distribution(private_apt, requested, into):
                return
            errors = private_apt.errors[-4:] or ["the distribution lists no such source package"]
        base = os.environ.get("PGDRILL_RELEASES_URL", "https://ftp.postgresql.org/pub/source").rstrip("/")
        try:
            _from_upstream(base, requested or str(NEWEST_PATCHED), into)
        except (OSError, ValueError, http.client.HTTPException) as error:
            reasons = "".join(f"  {line}\n" for line in [*errors, f"{base}: {error}"])
            raise PgdrillError(
                f"cannot fetch PostgreSQL {requested or 'source'}:\n{reasons}"
                "Give a tarball or checkout with --source, or an install with --build NAME=PREFIX."
            ) from error

    cached = next(cache_dir("releases").glob(f"*/postgresql-{requested}.tar*"), None)  # perhaps fetched as the newest
    return cached or next(cache.entry("releases", requested or "default", fetch).glob("postgresql-*"))


def _from_distribution(private_apt: apt.PrivateApt, requested: str | None, into: Path) -> bool:
    for offers in private_apt.offers():
        for offer in sorted(offers, key=lambda offer: _numbers(offer.version), reverse=True):
            download = into.parent / "download"
            if _matches(offer.version, requested) and private_apt.download(offer, download):
                shutil.copyfile(download, into / f"postgresql-{offer.version}.tar{Path(offer.url).suffix}")
                return True
    return False


def _from_upstream(base: str, requested: str, into: Path) -> None:
    listed = re.findall(r'href="[^"]*?v(\d+\.\d+)/?"', _get(f"{base}/").decode(errors="replace"))
    version = max((version for version in listed if _matches(version, requested)), key=_numbers, default=None)
    if not version:
        raise ValueError(f"it lists no release {requested}")
    tarball = into / f"postgresql-{version}.tar.bz2"
    url = f"{base}/v{version}/{tarball.name}"
    tarball.write_bytes(_get(url))
    if _get(f"{url}.sha256").split()[:1] != [cache.file_digest(tarball).encode()]:
        raise ValueError(f"{tarball.name} does not match its published SHA-256")


def _get(url: str) -> bytes:
    with urllib.request.urlopen(url, timeout=60) as response:
        return bytes(response.read())


def _matches(version: str, requested: str | None) -> bool:
    return f"{version}.".startswith(f"{requested}.") if requested else _numbers(version)[0] >= OLDEST_MAJOR


def _numbers(version: str) -> list[int]:
    return [int(number) for number in version.split(".")]
