"""Record the runs in tests/fixtures/recordings again. Run it as root, on a host that runs nothing else."""

import argparse
import shutil
import tempfile
from pathlib import Path

from support.recordings import FOLDER, RECORDINGS

from pgdrill.instruments.registry import open_run
from pgdrill.runs.reader import MANIFEST, MEASUREMENTS
from pgdrill.runs.writer import RunWriter

KEPT = (MANIFEST, MEASUREMENTS, "stacks")


def keep_only_measurements(folder):
    """Remove derived files, the copies of scripts and of PostgreSQL's source, and this host's paths."""
    run = open_run(folder)
    manifest = run.manifest
    manifest.command, manifest.folder = ["pgdrill", manifest.kind], ""
    for build in manifest.builds:
        build.files, build.excerpts = [], None
    for scenario in manifest.scenarios:
        scenario.files = []
    RunWriter(run).save_manifest()
    for path in folder.iterdir():
        if path.name in KEPT:
            continue
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"default: all of {', '.join(RECORDINGS)}")
    names = parser.parse_args().names or list(RECORDINGS)
    if unknown := set(names) - RECORDINGS.keys():
        parser.error(f"there is no recording called {min(unknown)}")
    for name in names:
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch, "run")
            RECORDINGS[name].record(folder)
            keep_only_measurements(folder)
            print(shutil.make_archive(FOLDER / name, "xztar", folder), flush=True)


if __name__ == "__main__":
    main()
