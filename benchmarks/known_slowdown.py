"""A planted function must head the diff, and a larger one must also make its build slower. Run it as root.

About 6 minutes. Each function's length is set from a first run, so that it takes its share on any machine.
"""

import tempfile
from pathlib import Path

from sessions import answer
from targets import verdict

PATCH, ROUNDS = Path(__file__).with_name("burn.patch"), 3800  # of the patch's loop


def measure(scenario, rounds, folder, *options):
    """Return the comparison, the diff's rows, and the share of the CPU time that the planted function took."""
    patch, out = folder / f"burn-{rounds}.patch", folder / f"{scenario}-{rounds}"
    patch.write_text(PATCH.read_text().replace(str(ROUNDS), str(rounds)))
    builds = ["--build", "stock", "--build", f"burn={patch}"]
    summary = answer("collect", scenario, *builds, "--passes", "timing,profile", *options, "--out", out)
    rows = answer("diff", out, "--limit", 0)["tables"][0]["rows"]
    cost = next(row["total_after"] for row in rows if row["function"] == "burn_cpu")
    return summary["comparisons"][0], rows, cost / summary["results"][1]["per_notify"]["cpu_us"]


def main():
    with tempfile.TemporaryDirectory() as name:
        for scenario, wanted in (("1x1", 0.01), ("100x1", 0.02)):
            comparison, _, share = measure(scenario, ROUNDS, Path(name), "--time", 24)
            interval = f"{comparison['ratio']:.3f} ({comparison['low']:.3f} to {comparison['high']:.3f})"
            figure = f"{comparison['verdict']}, {interval}"
            verdict(f"{scenario}, {share:.1%} of the CPU time", figure, "slower", comparison["verdict"] == "slower")
            _, [first, *_], share = measure(scenario, round(ROUNDS * wanted * (1 - share) / share), Path(name))
            is_found = first["function"] == "burn_cpu" and first["verdict"] == "new"
            verdict(
                f"{scenario}, {share:.1%} of the CPU time: head of the diff", first["function"], "burn_cpu", is_found
            )


if __name__ == "__main__":
    main()
