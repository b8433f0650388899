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
    """Search $FLAMEGRAPH_DIR, then PATH, then the folders that distributions use."""
    by_architecture = Path("/usr/lib").glob("*/perl5/*/Devel/NYTProf/flamegraph.pl")
    places = [shutil.which("flamegraph.pl"), *_PACKAGED, *by_architecture]
    if folder := os.environ.get("FLAMEGRAPH_DIR"):
        places.insert(0, Path(folder, "flamegraph.pl"))
    return next((Path(place).absolute() for place in places if place and Path(place).is_file()), None)
