"""Measure the shipped patches, and rewrite the gallery and the figures in docs/results.md. It takes about an hour.

Runs are kept in results/study, and one that is complete there is not measured again.
"""

import argparse
import re
import shutil
import subprocess
from pathlib import Path

from sessions import PGDRILL
from study_tables import PATCHES, blocks

from pgdrill.instruments.registry import open_run
from pgdrill.summaries import summarize

ROOT = Path(__file__).resolve().parent.parent
GALLERY = ROOT / "flamegraphs"
PAGES = ["README.md", "docs/results.md", "docs/inside.md", "flamegraphs/study/README.md"]

FIVE = " ".join(f"--build {name}" for name in ["stock", *PATCHES])
TIGHT = f"{FIVE} --precision 5"
RELEASES = " ".join(f"--build {major}=release:{major}" for major in (13, 15, 17, 18))
RUNS = {
    "default": "",
    "insert-notify": f"insert-notify {TIGHT} --time 36 --passes timing,profile,signals,syscalls,locks,journey",
    "1x1": f"1x1 {FIVE} --time 24 --passes timing,profile,signals,syscalls,locks,journey",
    "100x1": f"100x1 {TIGHT} --time 24 --passes timing,signals",
    "1x100": f"1x100 {TIGHT} --time 24 --passes timing,signals",
    "100x100": f"100x100 {TIGHT} --time 36 --passes timing,signals",
    "100x100-own": f"100x100-own {TIGHT} --time 36 --passes timing,profile,signals",
    "listen-churn": f"listen-churn {TIGHT} --time 24 --passes timing",
    "ordering": f"ordering {TIGHT} --time 24 --passes timing",
    "connections": f"connections {TIGHT} --time 15 --passes timing",
    "idle-listeners": f"idle-listeners {FIVE} --param step=200 --time 3 --passes timing",
    "releases": f"idle-listeners {RELEASES} --param step=200 --time 3 --passes timing",
}
DIFFERENCES = [
    ("100x100-own", "nolock"),
    ("100x100-own", "signal-dedup"),
    ("100x100-own", "targeted-wakeup"),
    ("insert-notify", "notify-through-wal"),
    ("1x1", "notify-through-wal"),
]


def measure(words, folder):
    begun = (folder / "manifest.json").exists()
    if not (begun and open_run(folder).manifest.complete):
        argv = [*PGDRILL, "collect", *words.split(), "--yes", "--out", folder, *(["--resume"] if begun else [])]
        subprocess.run(argv, stdout=subprocess.DEVNULL, check=True)


def fill_gallery(runs):
    for file in GALLERY.glob("*x*.*.*"):
        shutil.copy(runs / "default/flamegraphs" / file.name, file)
    shutil.copy(runs / "default/summary.txt", GALLERY)
    (chart,) = runs.glob("idle-listeners/charts/*.latency.svg")
    shutil.copy(chart, GALLERY / "idle-listeners.svg")
    for scenario, patch in DIFFERENCES:
        for file in (runs / scenario / "flamegraphs").glob(f"{scenario}.stock-vs-{patch}.*"):
            shutil.copy(file, GALLERY / "study")
    for scenario in ("insert-notify", "1x1"):
        shutil.copy(runs / scenario / "summary.txt", GALLERY / "study" / f"{scenario}.summary.txt")


def fill_pages(texts):
    """A page has `<!-- study: NAME -->` before each piece that is replaced, and `<!-- end -->` after it."""
    piece = re.compile(r"(<!-- study: (\S+) -->\n).*?(<!-- end -->)", re.DOTALL)
    for page in (ROOT / name for name in PAGES):
        page.write_text(piece.sub(lambda match: f"{match[1]}{texts[match[2]]}\n{match[3]}", page.read_text()))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=Path, default=ROOT / "results/study", help="where the runs are kept")
    runs = parser.parse_args().runs
    for name, words in RUNS.items():
        print(f"pgdrill collect {words}", flush=True)
        measure(words, runs / name)
    fill_gallery(runs)
    fill_pages(blocks({name: summarize(open_run(runs / name)) for name in RUNS}))


if __name__ == "__main__":
    main()
