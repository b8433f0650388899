"""From a DWARF perf.data to a flame graph and a drill-down, with inlined functions: pgdrill against the usual tools."""

import argparse
import sys
from pathlib import Path

from recording import find_inferno, measure, median_seconds, record
from sessions import PGDRILL
from targets import verdict

from pgdrill.system.flamegraph import INSTALL_HINT, find_flamegraph
from pgdrill.system.scratch import scratch_folder

USUAL = """
perf script -i "$1" | "$2" | perl "$3" > "$4/usual.svg"
perf report -i "$1" --children --stdio > "$4/usual.txt"
"""
INLINED = "SignalBackends"


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", type=Path, help="a perf.data of NOTIFY; by default one is recorded, as root")
    parser.add_argument("--megabytes", type=float, default=200, help="how much `perf script` text to record")
    parser.add_argument("--inferno", type=Path, help="where cargo installs inferno; by default a temporary folder")
    parser.add_argument("--rounds", type=int, default=1)
    options = parser.parse_args()
    flamegraph = find_flamegraph() or sys.exit(f"flamegraph.pl is missing: {INSTALL_HINT}")
    with scratch_folder() as folder:
        inferno = find_inferno(options.inferno or folder)
        data = options.data or folder / "perf.data"
        if not options.data:
            record(data, options.megabytes)
        size = data.stat().st_size
        svg, tree = folder / "pgdrill.svg", folder / "pgdrill.txt"
        pgdrill_runs, usual_runs = [], []
        for _ in range(options.rounds):
            pgdrill_runs.append(measure('"$@"', *PGDRILL, "flame", data, "--out", svg, "--tree", tree))
            usual_runs.append(measure(USUAL, data, inferno, flamegraph, folder))
        inlined = [INLINED in path.read_text(errors="replace") for path in (svg, folder / "usual.svg")]
        print(tree.read_text().partition("\n\n")[0])

    seconds, usual_seconds = median_seconds(pgdrill_runs), median_seconds(usual_runs)
    ratio = usual_seconds / seconds
    print(f"{size / 1e6:.0f} MB of perf.data: pgdrill {seconds:.1f} s, the usual tools {usual_seconds:.1f} s")
    results = [
        verdict(f"flame graphs that show the inlined {INLINED}", str(sum(inlined)), "both", all(inlined)),
        verdict("speed against the usual tools", f"{ratio:.1f}x", "at least 3x", ratio >= 3),
    ]
    return all(results)


if __name__ == "__main__":
    sys.exit(not main())
