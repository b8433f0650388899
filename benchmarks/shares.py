"""Whether the fast sampler gives the same shares as a long, slow recording. Run it as root. About 4 minutes.

One server is sampled in turns at both rates, so that the machine's drift is the same for both.
"""

import argparse
import contextlib
import math
import tempfile
from collections import Counter
from pathlib import Path

from scipy import stats
from sessions import rate, steady
from targets import verdict

from pgdrill.benchmark.comparison.run import new_manifest
from pgdrill.capture.engine import Recording, attached, counting
from pgdrill.capture.recorder import Setup
from pgdrill.instruments.cpu.sample_rate import LIVE_FREQUENCY, frequency_for, seconds_for
from pgdrill.instruments.registry import windows_of
from pgdrill.profiles.readers.folded import read_folded
from pgdrill.profiles.views.view import Selection, function_costs, make_view
from pgdrill.runs.reader import Run

SAMPLES, ROUNDS, FUNCTIONS = 12_000, 60, 30


def own_samples(run, recording):
    """Return each function's own samples. The kernel's time counts for the function that entered it, as in `diff`."""
    [reading] = recording.read(None, {}).readings
    profile = read_folded([run.file(reading.path).read_bytes()])
    costs = function_costs(make_view(profile, Selection(kernel=False)))
    return Counter({name: cost.own * reading.samples / profile.total for name, cost in costs.items()})


def record_both(scenario, folder):
    """Return the samples at the fast and at the slow rate, and the fast rate's tps over the slow one's."""
    run, [window] = Run(folder, new_manifest([], [], 0, ""), {}, []), windows_of(["profile"])
    with steady(scenario) as load, contextlib.ExitStack() as stack:
        fast = frequency_for(SAMPLES, seconds_for(SAMPLES, load.busy_cpus), load.busy_cpus)
        seconds = {}
        for frequency in (fast, LIVE_FREQUENCY):
            setup = Setup(load.side.cluster.target, SAMPLES / frequency / load.busy_cpus, sample_frequency=frequency)
            recording = Recording(window, setup, load.side.cell, run, str(frequency))
            seconds[stack.enter_context(contextlib.closing(recording))] = setup.seconds
        length, turns = load.turn_seconds(1), {recording: [] for recording in seconds}
        with attached(list(seconds)):
            for done in range(1, ROUNDS + 1):
                for recording, taken in turns.items():
                    while sum(turn.seconds for turn in taken) < seconds[recording] * done / ROUNDS:
                        taken.append(load.turn(length, counting([recording])))
        load.finish()
        fast_tps, slow_tps = (rate(load, taken) for taken in turns.values())
        return *(own_samples(run, recording) for recording in turns), fast_tps / slow_tps


def compare(scenario, fast, slow):
    counts = fast.total(), slow.total()
    differences, deviations = {}, {}
    for name, pooled in (fast + slow).most_common(FUNCTIONS):
        share = pooled / sum(counts)
        differences[name] = fast[name] / counts[0] - slow[name] / counts[1]
        deviations[name] = math.sqrt(share * (1 - share) * (1 / counts[0] + 1 / counts[1]))
    distance, by_chance = sum(map(abs, differences.values())), math.sqrt(2 / math.pi) * sum(deviations.values())
    print(f"{scenario}: {counts[0]:,.0f} and {counts[1]:,.0f} samples")
    print(f"  the largest shares differ by {100 * distance:.1f} points in all, and by chance {100 * by_chance:.1f}")
    furthest = max(differences, key=lambda name: abs(differences[name]) / deviations[name])
    sigmas, limit = abs(differences[furthest]) / deviations[furthest], stats.norm.isf(0.025 / FUNCTIONS)
    figure = f"{furthest}, {100 * differences[furthest]:+.1f} points, {sigmas:.1f} standard deviations"
    verdict("  furthest apart", figure, f"at most {limit:.1f}", sigmas <= limit)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scenarios", nargs="+", default=["1x1", "100x1", "1x100", "100x100", "100x100-own"])
    for scenario in parser.parse_args().scenarios:
        with tempfile.TemporaryDirectory() as folder:
            fast, slow, tps_ratio = record_both(scenario, Path(folder))
        compare(scenario, fast, slow)
        print(f"  tps at the fast rate, over that at the slow one: {tps_ratio:.2f}")


if __name__ == "__main__":
    main()
