"""How a source tree is to be compiled: what the user asks for, and the arguments that follow from it."""

import functools
import os
import re
import shlex
import shutil
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

from pgdrill.errors import PgdrillError, UsageError
from pgdrill.system import process

CONTRIB = "contrib"


class Library(NamedTuple):
    """A library that a build leaves out, unless `--with` names it."""

    configure: str
    meson: str
    header: str
    package: str  # Debian's name


LIBRARIES = {
    "ssl": Library("--with-openssl", "-Dssl=openssl", "openssl/ssl.h", "libssl-dev"),
    "icu": Library("--with-icu", "-Dicu=enabled", "unicode/ucol.h", "libicu-dev pkg-config"),
    "zlib": Library("--with-zlib", "-Dzlib=enabled", "zlib.h", "zlib1g-dev"),
    "lz4": Library("--with-lz4", "-Dlz4=enabled", "lz4.h", "liblz4-dev pkg-config"),
    "zstd": Library("--with-zstd", "-Dzstd=enabled", "zstd.h", "libzstd-dev pkg-config"),
    "readline": Library("--with-readline", "-Dreadline=enabled", "readline/readline.h", "libreadline-dev"),
    "libxml": Library("--with-libxml", "-Dlibxml=enabled", "libxml2/libxml/parser.h", "libxml2-dev pkg-config"),
}
_SPELLINGS = {"openssl": "ssl", "xml": "libxml"}

_LEAN_CONFIGURE = ("--without-readline", "--without-zlib", "--without-icu")
_LEAN_MESON = ("--buildtype=plain", "-Dauto_features=disabled", "-Dssl=none")
_MEASURING_CFLAGS, _CHECKING_CFLAGS = "-O2 -g -fno-omit-frame-pointer", "-Og"

# Arguments that pgdrill gives itself, and what to do instead.
_RESERVED_ARGUMENTS = {
    r"CFLAGS=|-Dc_args=|--buildtype|-Dbuildtype=|--optimization|-Doptimization=": "give compiler flags with --cflags",
    r"CC=": "choose the compiler with the environment variable CC",
    r"(--|-D)((exec[-_])?prefix|(bin|lib|data|dataroot)dir)\b": "pgdrill installs the build in its cache",
    r"--disable-depend|--enable-rpath|-Drpath=": "pgdrill needs to set this itself",
}


@dataclass(frozen=True)
class BuildOptions:
    """The options `--with`, `--cflags`, `--configure` and `--meson`. They apply to every build that is compiled."""

    parts: tuple[str, ...] = ()
    cflags: str = ""
    configure: tuple[str, ...] = ()  # for `configure`, or with `meson` for `meson setup`
    meson: bool = False

    @classmethod
    def parse(cls, parts: list[str], cflags: list[str], configure: list[str], meson: bool) -> Self:
        names = {name.strip().lower() for text in parts for name in text.split(",")}
        names = {_SPELLINGS.get(name, name) for name in names}
        if unknown := names - {CONTRIB, *LIBRARIES}:
            known = ", ".join([CONTRIB, *LIBRARIES])
            raise UsageError(f"--with has no part {min(unknown)!r}. It takes {known}; give others with --configure")
        arguments = tuple(word for text in configure for word in _split("--configure", text))
        for argument in arguments:
            for pattern, advice in _RESERVED_ARGUMENTS.items():
                if re.match(pattern, argument):
                    raise UsageError(f"--configure {argument}: {advice}")
            if argument.startswith(("--enable-", "--disable-", "--with") if meson else "-D"):
                form = "Meson's, such as -Dcassert=true" if meson else "configure's, unless you add --meson"
                raise UsageError(f"--configure {argument}: the arguments are {form}")
        flags = shlex.join(word for text in cflags for word in _split("--cflags", text))
        return cls(tuple(sorted(names)), flags, arguments, meson)

    @property
    def libraries(self) -> list[Library]:
        return [LIBRARIES[name] for name in self.parts if name != CONTRIB]

    def with_contrib(self) -> Self:
        return replace(self, parts=tuple(sorted({*self.parts, CONTRIB})))

    def words(self) -> list[str]:
        """Return the options as a command line has them."""
        values = {"with": ",".join(self.parts), "cflags": self.cflags, "configure": shlex.join(self.configure)}
        words = [f"--{option}={value}" for option, value in values.items() if value]
        return [*words, "--meson"] if self.meson else words


NO_OPTIONS = BuildOptions()


@dataclass(frozen=True)
class Recipe:
    options: BuildOptions
    for_checking: bool = False  # whether it has assertions and the test suites, and is not for measuring

    @property
    def has_contrib(self) -> bool:
        return self.options.meson or CONTRIB in self.options.parts

    @property
    def arguments(self) -> list[str]:
        """The arguments of `configure` or `meson setup`. Where two disagree, the later one wins."""
        options = self.options
        cflags = f"{_CHECKING_CFLAGS if self.for_checking else _MEASURING_CFLAGS} {options.cflags}".strip()
        if options.meson:
            chosen = [*_LEAN_MESON, *(library.meson for library in options.libraries), *options.configure]
            assertions = ["-Dcassert=true"] if self.for_checking else []
            return [*chosen, "-Drpath=false", *assertions, f"-Dc_args={cflags}"]
        chosen = [*_LEAN_CONFIGURE, *(library.configure for library in options.libraries), *options.configure]
        assertions = ["--enable-cassert"] if self.for_checking else []
        return [*chosen, "--disable-rpath", "--enable-depend", *assertions, f"CFLAGS={cflags}"]

    @property
    def identity(self) -> list[str]:
        """All that decides what a source file compiles to."""
        return [*self.arguments, compiler(), _compiler_version(compiler())]


def compiler() -> str:
    return os.environ.get("CC", "").strip() or "gcc"


@functools.cache
def _compiler_version(command: str) -> str:
    words = command.split()
    if not shutil.which(words[0]):
        raise PgdrillError(f"compiling PostgreSQL needs {words[0]}: run `pgdrill setup`, or use --build NAME=PREFIX")
    return process.run([*words, "--version"]).stdout.partition("\n")[0]


def _split(option: str, text: str) -> list[str]:
    try:
        words = shlex.split(text)
    except ValueError as error:
        raise UsageError(f"{option} {text}: {str(error).lower()}") from None
    if not all(word.isprintable() for word in words):
        raise UsageError(f"{option} has a character that cannot be printed")
    return words
