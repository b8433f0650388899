"""Limit the files, ports and environment of a program that an untrusted patch may have changed."""

import json
import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

_LANDLOCK = Path(__file__).with_name("landlock.py")

# These tell where programs, libraries and headers are. Any other variable may hold a token.
_KEPT_VARIABLES = ("PATH", "LD_LIBRARY_PATH", "LIBRARY_PATH", "CPATH", "C_INCLUDE_PATH", "PKG_CONFIG_PATH")


@dataclass(frozen=True)
class Confinement:
    writable: Sequence[Path] = ()  # the first folder is also the program's HOME and TMPDIR
    bind_port: int | None = None
    connect_port: int | None = None

    def environment(self) -> dict[str, str]:
        kept = {name: os.environ[name] for name in _KEPT_VARIABLES if name in os.environ}
        folders = dict.fromkeys(("HOME", "TMPDIR"), str(self.writable[0])) if self.writable else {}
        return {**kept, **folders, "LC_ALL": "C"}

    def launcher(self) -> list[str]:
        """Return the arguments to put before a command to confine it."""
        folders = [str(folder) for folder in self.writable]
        rules = {"folders": folders, "bind_port": self.bind_port, "connect_port": self.connect_port}
        return [sys.executable, "-I", "-S", str(_LANDLOCK), json.dumps(rules)]
