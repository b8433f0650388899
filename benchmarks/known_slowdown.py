"""A patch that burns about 10% more CPU in one function must be called slower, and that function must head the diff.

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
        summary = answer("collect", "1x1", *builds, "--passes", "timing,profile", "--time", 40, "--out", out)
        tables = answer("diff", out, "--scenario", "1x1")["tables"]
    stock, burn = (result["per_notify"]["cpu_us"] for result in summary["results"])
    [one] = summary["comparisons"]
    print(f"CPU per NOTIFY: {stock:.1f} us on stock, {burn:.1f} us with the patch ({burn / stock - 1:+.0%})")
    figure = f"{one['verdict']}, {one['ratio']:.3f} ({one['low']:.3f} to {one['high']:.3f})"
    verdict("verdict", figure, "slower", one["verdict"] == "slower")
    first = tables[0]["rows"][0]["function"]
    verdict("head of the diff", first, "burn_cpu", first == "burn_cpu")


if __name__ == "__main__":
    main()
