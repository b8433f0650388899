"""`pgdrill fold` against inferno-collapse-perf on one real capture: time with start-up, memory, and growth."""

import argparse
import sys
from pathlib import Path

from recording import find_inferno, measure, median_seconds, record
from sessions import PGDRILL
from targets import verdict

from pgdrill.system.scratch import scratch_folder

MIN_MEGABYTES = 200


def total_weight(folded: Path) -> int:
    return sum(int(line.rpartition(b" ")[2]) for line in folded.read_bytes().splitlines())


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", nargs="?", type=Path, help="`perf script` output; by default one is recorded, as root")
    parser.add_argument("--inferno", type=Path, help="where cargo installs inferno; by default a temporary folder")
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_args()
    with scratch_folder() as folder:
        inferno = find_inferno(options.inferno or folder)
        text = options.text or folder / "capture.txt"
        if not options.text:
            record(folder / "perf.data", MIN_MEGABYTES)
            measure('perf script --no-inline -i "$1" > "$2"; rm "$1"', folder / "perf.data", text)
        size = text.stat().st_size
        tenth, pgdrill_out, inferno_out = folder / "tenth.txt", folder / "pgdrill.folded", folder / "inferno.folded"
        with text.open("rb") as file:
            tenth.write_bytes(file.read(size // 10).rpartition(b"\n\n")[0] + b"\n\n")

        fold, small, rust = [], [], []
        for _ in range(options.rounds):
            small.append(measure('"${@:2}" > "$1"', pgdrill_out, *PGDRILL, "fold", tenth))
            fold.append(measure('"${@:2}" > "$1"', pgdrill_out, *PGDRILL, "fold", text))
            rust.append(measure('"${@:2}" > "$1"', inferno_out, inferno, text))
        weights = total_weight(pgdrill_out), total_weight(inferno_out)

    seconds, inferno_seconds = median_seconds(fold), median_seconds(rust)
    ratio, growth = seconds / inferno_seconds, seconds / median_seconds(small)
    memory = max(usage.megabytes for usage in fold)
    print(f"medians of {options.rounds} alternating rounds: fold {seconds:.2f} s, inferno {inferno_seconds:.2f} s")
    results = [
        verdict("input", f"{size / 1e6:.0f} MB", f"at least {MIN_MEGABYTES}", size >= MIN_MEGABYTES * 1e6),
        verdict("total weight", f"{weights[0]:,}", f"inferno's {weights[1]:,}", weights[0] == weights[1]),
        verdict("time against inferno", f"{ratio:.2f}x", "at most 1x", ratio <= 1),
        verdict("peak memory", f"{memory:.0f} MB", "under 300", memory < 300),
        verdict("time for ten times the input", f"{growth:.1f}x", "at most 12x", growth <= 12),
    ]
    return all(results)


if __name__ == "__main__":
    sys.exit(not main())
