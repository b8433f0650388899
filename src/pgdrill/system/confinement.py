"""The limits on a program that a stranger's patch may have changed: its files, its ports and its environment."""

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
    writable: Sequence[Path] = ()
    """The first is also its home, and its folder for temporary files."""
    bind_port: int | None = None
    connect_port: int | None = None

    def environment(self) -> dict[str, str]:
        kept = {name: os.environ[name] for name in _KEPT_VARIABLES if name in os.environ}
        folders = dict.fromkeys(("HOME", "TMPDIR"), str(self.writable[0])) if self.writable else {}
        return {**kept, **folders, "LC_ALL": "C"}

    def launcher(self) -> list[str]:
        """Returns the words to put before a command."""
        rules = {
            "folders": [str(folder) for folder in self.writable],
            "bind_port": self.bind_port,
            "connect_port": self.connect_port,
        }
        return [sys.executable, "-I", "-S", str(_LANDLOCK), json.dumps(rules)]
