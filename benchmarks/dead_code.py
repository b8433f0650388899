"""Patches that only move the code in memory must not be called different. About 4 minutes."""

import argparse
import tempfile
from pathlib import Path

from sessions import collect
from targets import verdict

SIZES = (48, 1000, 20_000)  # bytes
PATCH = """--- a/src/backend/commands/async.c
+++ b/src/backend/commands/async.c
@@ -473,3 +473,9 @@
 static void ClearPendingActionsAndNotifies(void);
\x20
+static void __attribute__((used))
+never_called(void)
+{{
+\t__asm__(".skip {size}");
+}}
+
 /*
"""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scenarios", nargs="+", default=["100x1", "1x1"])
    parser.add_argument("--time", type=float, default=16)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        builds = ["--build", "stock"]
        for size in SIZES:
            patch = Path(folder, f"dead-{size}.patch")
            patch.write_text(PATCH.format(size=size))
            builds += ["--build", f"dead-{size}={patch}"]
        summary = collect(*options.scenarios, *builds, "--passes", "timing", "--time", options.time)
    for comparison in summary["comparisons"]:
        name, answer = f"{comparison['scenario']}, {comparison['other']}", comparison["verdict"]
        figure = f"{answer}, {comparison['ratio']:.3f} ({comparison['low']:.3f} to {comparison['high']:.3f})"
        verdict(name, figure, "no difference", answer in ("same", "unclear"))


if __name__ == "__main__":
    main()
