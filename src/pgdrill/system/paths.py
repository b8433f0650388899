"""Where pgdrill's own files are."""

import os
from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent.parent
SCENARIOS = (_PACKAGE / "scenarios").resolve()
PROBES = (_PACKAGE / "probes").resolve()
PATCHES = (_PACKAGE / "patches").resolve()


def cache_dir() -> Path:
    """The folder for sources, builds and the client. Root's is outside its home, which postgres cannot enter."""
    if chosen := os.environ.get("PGDRILL_CACHE"):
        path = Path(chosen).resolve()
    elif os.geteuid() == 0:
        path = Path("/var/cache/pgdrill")
    else:
        path = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "pgdrill"
    if not path.is_dir():
        path.mkdir(parents=True, exist_ok=True)
        path.chmod(0o755)
    return path
