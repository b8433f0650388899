"""A patch that adds about 5% of CPU time must be called slower on 100x1, and its function must head the diff.

Run it as root. About 3 minutes.
"""

import tempfile
from pathlib import Path

from sessions import answer
from targets import verdict

PATCH = Path(__file__).with_name("burn.patch")


def main():
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder, "run")
        builds = ["--build", "stock", "--build", f"burn={PATCH}"]
        summary = answer("collect", "100x1", *builds, "--passes", "timing,profile", "--time", 40, "--out", out)
        first = answer("diff", out)["tables"][0]["rows"][0]
    stock, burn = (result["per_notify"]["cpu_us"] for result in summary["results"])
    [comparison] = summary["comparisons"]
    print(f"CPU per NOTIFY: {stock:.1f} us on stock, {burn:.1f} us with the patch ({burn / stock - 1:+.1%})")
    figure = f"{comparison['verdict']}, {comparison['ratio']:.3f} ({comparison['low']:.3f} to {comparison['high']:.3f})"
    verdict("verdict", figure, "slower", comparison["verdict"] == "slower")
    verdict("head of the diff", first["function"], "burn_cpu", first["function"] == "burn_cpu")


if __name__ == "__main__":
    main()
