"""Loads whose true cost is known must get that cost, and the right verdict. Run it as root. About two minutes."""

import tempfile
from pathlib import Path

from sessions import collect
from targets import verdict

SCENARIO = 'listeners 1\nmeasure pgbench -n -f "$HERE/load.sql"'
SPIN = """DO $$DECLARE until timestamptz := clock_timestamp() + current_setting('spin.time')::interval;
    BEGIN WHILE clock_timestamp() < until LOOP END LOOP; NOTIFY channel_1; END$$;"""
SPINNING = ["--build=a=stock", "--build=b=stock", "--set=a:spin.time=1ms", "--set=b:spin.time=3ms"]


def timed(script, sql, *options):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "load.sql").write_text(sql)
        Path(folder, "known.sh").write_text(script)
        return collect(Path(folder, "known.sh"), "--passes=timing", *options)


def at_full_speed():
    """A transaction spins for 3 ms against 1 ms. The rest of its work makes the true ratio a little less than 3."""
    summary = timed(SCENARIO, SPIN, *SPINNING, "--time=6")
    for name in ("cpu", "latency", "delivery_p50"):
        metric = summary["comparisons"][0]["metrics"][name]
        met = metric["verdict"] == "worse" and abs(metric["ratio"] / 2.7 - 1) <= 0.2
        verdict(f"3 ms against 1 ms, {name}", f"{metric['verdict']}, {metric['ratio']:.2f}", "worse, 2.7 +-20%", met)
    share = summary["results"][1]["tps"]["mean"] * 0.003
    verdict("3 ms, tps over the most possible", f"{share:.2f}", "0.65 to 1.08", 0.65 < share < 1.08)


def at_a_fixed_rate():
    summary = timed(f"{SCENARIO} -R 100", SPIN, *SPINNING, "--time=3")
    for name, least in (("cpu", 1.5), ("latency", 1.2)):
        ratio = summary["comparisons"][0]["metrics"][name]["ratio"]
        verdict(f"the same at 100 tps, {name}", f"{ratio:.2f}", f"over {least}", ratio > least)
    for result, spin_us, most in zip(summary["results"], (1000, 3000), (3, 1.67), strict=True):
        ratio = result["delivery"]["latency"]["p50_us"] / spin_us
        verdict(f"median delivery over a spin of {spin_us} us", f"{ratio:.2f}", f"1 to {most}", 1 < ratio < most)


def sparing_idle_listeners():
    script = f"listeners 10 --channel idle\n{SCENARIO} -R 300"
    summary = timed(script, "NOTIFY channel_1;", "--build=stock", "--build=targeted-wakeup", "--time=6")
    [comparison] = summary["comparisons"]
    tps, cpu = comparison["ratio"], comparison["metrics"]["cpu"]
    verdict("targeted-wakeup at 300 tps, tps", f"{tps:.2f}", "1 +-0.2", abs(tps - 1) <= 0.2)
    verdict("its CPU time", f"{cpu['verdict']}, {cpu['ratio']:.2f}", "better", cpu["verdict"] == "better")


if __name__ == "__main__":
    at_full_speed()
    at_a_fixed_rate()
    sparing_idle_listeners()
