"""The size of a default run's report.html, and how soon it is usable in Chromium.

    python benchmarks/report_page.py [RUN]

Without RUN this first collects a default run, which needs root and takes minutes. RUN itself is left as it is.
"""

import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from playwright.sync_api import Browser, sync_playwright
from sessions import PGDRILL
from targets import verdict

LOADS = 5

# Runs before the page's own script: the milliseconds from navigation until a table row has been painted.
STOPWATCH = """window.painted = (async () => {
  const frame = () => new Promise(requestAnimationFrame);
  while (!document.querySelector("#rows tr")) await frame();
  await frame();
  return performance.now();
})()"""
BLANK = '<!DOCTYPE html><table id="rows"><tr><td>blank</table>'


def load_seconds(browser: Browser, address: str) -> tuple[float, float]:
    """Elapsed time, and CPU time of the page's main thread: medians over new pages, each with an empty cache."""
    elapsed, busy = [], []
    for _ in range(LOADS):
        page = browser.new_page(viewport={"width": 1400, "height": 1000})
        page.add_init_script(STOPWATCH)
        session = page.context.new_cdp_session(page)
        session.send("Performance.enable")
        page.goto(address)
        elapsed.append(page.evaluate("window.painted") / 1000)
        metrics = session.send("Performance.getMetrics")["metrics"]
        busy += [metric["value"] for metric in metrics if metric["name"] == "ThreadTime"]
        page.close()
    return statistics.median(elapsed), statistics.median(busy)


def judge(what: str, figure: float, target: float, unit: str, beside: str = "") -> bool:
    return verdict(what, f"{figure:.2f} {unit}{beside}", f"under {target:g} {unit}", figure < target)


def main() -> int:
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        sys.exit("chromium is not installed")
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        run = Path(folder, "run")
        if sys.argv[1:]:
            shutil.copytree(sys.argv[1], run)
        else:
            subprocess.run([*PGDRILL, "collect", "--out", run], check=True, stdout=subprocess.DEVNULL)
        started = time.monotonic()
        subprocess.run([*PGDRILL, "report", run], check=True, stdout=subprocess.DEVNULL)
        print(f"pgdrill report: {time.monotonic() - started:.1f} s for {len(list(run.glob('flamegraphs/*.svg')))} SVGs")

        page, blank = run / "report.html", run / "blank.html"
        blank.write_text(BLANK)
        browser = playwright.chromium.launch(executable_path=chromium)
        floor, _ = load_seconds(browser, blank.as_uri())
        met = [judge("report.html", page.stat().st_size / 1e6, 5, "MB")]
        for what, view in (("first flame graph", ""), ("link to a differential view", "#stacks?kind=cpu-diff")):
            seconds, busy = load_seconds(browser, page.as_uri() + view)
            beside = f" ({seconds / floor:.1f} times a blank page; {busy:.2f} s of CPU)"
            met.append(judge(f"{what} drawn", seconds, 1, "s", beside))
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
