"""Find FlameGraph's flamegraph.pl."""

import os
import shutil
from pathlib import Path

INSTALL_HINT = (
    "install libdevel-nytprof-perl (Debian, Ubuntu) or flamegraph (Fedora), "
    "or set FLAMEGRAPH_DIR to a copy of FlameGraph"
)

_PACKAGED = ("/usr/share/perl5/Devel/NYTProf/flamegraph.pl", "/usr/share/flamegraph/flamegraph.pl")


def find_flamegraph() -> Path | None:
    """In $FLAMEGRAPH_DIR, on PATH, then where distributions put it."""
    folder = os.environ.get("FLAMEGRAPH_DIR")
    by_architecture = Path("/usr/lib").glob("*/perl5/*/Devel/NYTProf/flamegraph.pl")
    places = [folder and Path(folder, "flamegraph.pl"), shutil.which("flamegraph.pl"), *_PACKAGED, *by_architecture]
    return next((Path(place).absolute() for place in places if place and Path(place).is_file()), None)
