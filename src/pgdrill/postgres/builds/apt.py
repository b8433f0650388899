"""Release tarballs from the distribution's source packages. apt's own state is neither used nor changed."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from pgdrill.system import process

HELPER = Path("/usr/lib/apt/apt-helper")
_OTHER_DEBIAN_SUITES = ("sid", "stable", "oldstable", "oldoldstable")
_DEBIAN_KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"
_TARBALL = re.compile(r"(?m)^ ([0-9a-f]{64}) +\d+ (postgresql-\d+_(\d+\.\d+)\.orig\.tar\.\w+)$")
_DOWNLOAD_SECONDS = 900


@dataclass(frozen=True)
class Offer:
    """A tarball that a signed index lists. The mirror may not serve it."""

    version: str
    url: str
    sha256: str


class PrivateApt:
    def __init__(self, folder: Path) -> None:
        self.errors: list[str] = []
        self._parts = folder / "sources.list.d"
        self._config = folder / "apt.conf"
        for path in (self._parts, folder / "lists" / "partial"):
            path.mkdir(parents=True)
        hooks = ("Pre-Invoke", "Post-Invoke", "Post-Invoke-Success", "Post-Invoke-Stats")
        self._config.write_text(
            f'Dir::State::Lists "{folder}/lists"; Dir::Cache "{folder}"; Dir::State::status "/dev/null";\n'
            f'Dir::Etc::SourceList "/dev/null"; Dir::Etc::SourceParts "{self._parts}";\n'
            + "".join(f"#clear APT::Update::{hook};\n" for hook in hooks)
        )

    def offers(self) -> Iterator[list[Offer]]:
        """Yield the tarballs of the host's apt sources, then of each other Debian suite, which has another version."""
        for number, path in enumerate(_host_source_lists()):
            text = path.read_text(errors="surrogateescape")
            text = re.sub(r"(?m)^[ \t]*deb(?=\s)", "deb-src", re.sub(r"(?mi)^Types:.*", "Types: deb-src", text))
            (self._parts / f"{number}{path.suffix}").write_text(text, errors="surrogateescape")
        yield self._update()
        if not (debian_indexes := self._indexes("Label: Debian")):
            return
        mirror, _ = debian_indexes[0]
        for suite in _OTHER_DEBIAN_SUITES:
            for path in self._parts.iterdir():
                path.unlink()
            (self._parts / "other.list").write_text(f"deb-src [signed-by={_DEBIAN_KEYRING}] {mirror} {suite} main\n")
            yield self._update()

    def download(self, offer: Offer, to: Path) -> bool:
        return self._try(HELPER, "download-file", offer.url, to, f"SHA256:{offer.sha256}")

    def _update(self) -> list[Offer]:
        self._try("apt-get", "update")  # one unreachable repository must not hide the others
        offers = []
        for base, index in self._indexes():
            stanzas = process.run([HELPER, "cat-file", index]).stdout
            for stanza in re.findall(r"(?ms)^Package: postgresql-\d+$.*?(?:\n\n|\Z)", stanzas):
                tarball, directory = _TARBALL.search(stanza), re.search(r"(?m)^Directory: (\S+)", stanza)
                if tarball and directory:
                    offers.append(Offer(tarball[3], f"{base}{directory[1]}/{tarball[2]}", tarball[1]))
        return offers

    def _indexes(self, *filters: str) -> list[tuple[str, str]]:
        """Return the repository's address and the local file of each list of source packages."""
        query = ["indextargets", "--format", "$(REPO_URI) $(FILENAME)", "Created-By: Sources", *filters]
        lines = process.run(["apt-get", "-c", self._config, *query], check=False).stdout.splitlines()
        return [(base, index) for base, _, index in (line.partition(" ") for line in lines)]

    def _try(self, program: str | Path, *words: str | Path) -> bool:
        done = process.run([program, "-c", self._config, *words], timeout=_DOWNLOAD_SECONDS, check=False)
        self.errors += re.findall(r"(?m)^[EW]: (Failed to fetch.*|.*not signed.*)", done.stderr)
        return not done.returncode


def _host_source_lists() -> list[Path]:
    query = ["apt-config", "shell", "LIST", "Dir::Etc::SourceList/f", "PARTS", "Dir::Etc::SourceParts/d"]
    main, parts = map(Path, re.findall(r"='(.*)'", process.run(query).stdout))
    return [path for path in (main, *parts.glob("*.list"), *parts.glob("*.sources")) if path.is_file()]
