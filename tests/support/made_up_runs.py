"""Run folders with invented measurements, for the tests of what is drawn from them."""

from pathlib import Path

from pgdrill.instruments.cpu.readings import CpuProfile, OffCpuProfile
from pgdrill.runs.loads import histogram
from pgdrill.runs.reader import Run
from pgdrill.runs.schema import Block, BuildInfo, Capture, Cell, Host, Load, Manifest, Slices
from pgdrill.runs.writer import write_run

SAMPLE_NS = 1_000_000
NOTIFICATIONS = 1000


def made_up_manifest(builds=("stock", "nolock"), kind="collect", command=("pgdrill", "collect")):
    host = Host(id="0", os="Debian 12", kernel="6.1", arch="x86_64", cpu="Some CPU", cpus=2, memory_bytes=2**32)
    infos = [BuildInfo(name=name, version="18.1", major=18, source="a tarball", arch="x86_64") for name in builds]
    return Manifest(
        kind=kind, pgdrill="0.1.0", started="2026-01-02T03:04:05Z", command=list(command), host=host, builds=infos
    )


def made_up_run(path, **manifest):
    """Return a context manager that gives the run's writer."""
    return write_run(path, made_up_manifest(**manifest))


def run_in_memory():
    """A run with no folder and no measurements yet, for simulations that make thousands."""
    return Run(Path(), made_up_manifest(), {}, [])


def block_of(number, scenario, rates):
    """A block in which each build ran for one second. `rates` gives its tps, by its name."""
    sides = [Slices(cell=Cell(scenario=scenario, build=build), slices=steady(rate)) for build, rate in rates.items()]
    return Block(number=number, sides=sides)


def add_blocks(writer, scenario, params, loads):
    """`loads` gives each build's Load in every block."""
    for number, block in enumerate(zip(*loads.values(), strict=True)):
        sides = [
            Slices(cell=Cell(scenario=scenario, build=build, params=params), slices=[load])
            for build, load in zip(loads, block, strict=True)
        ]
        writer.add(f"block-{len(writer.run.measurements)}", Block(number=number, sides=sides))


def steady(*rates, cpu_us=None):
    """One second at each rate."""
    return [
        Load(seconds=1, transactions=rate, notifications=rate, cpu_seconds=rate * cpu_us / 1e6 if cpu_us else 0.9)
        for rate in rates
    ]


def ping_pong(microseconds):
    trips = len(microseconds)
    return Load(
        seconds=sum(microseconds) / 1e6,
        transactions=trips,
        notifications=2 * trips,
        round_trips=histogram(microseconds),
    )


def add_stacks(writer, scenario, build, samples, *, off_cpu=False, params=None, warnings=()):
    """`samples` counts folded stacks. With these constants, one sample is one microsecond per NOTIFY."""
    name = f"capture-{len(writer.run.measurements)}"
    folded = "".join(f"{stack} {count * SAMPLE_NS}\n" for stack, count in samples.items())
    path = writer.save(f"stacks/{name}.folded", folded)
    total = sum(samples.values())
    seconds = total * SAMPLE_NS / 1e9
    on_cpu = CpuProfile(path=path, samples=total, lost_samples=0, sampled_seconds=seconds, cpu_seconds=seconds)
    capture = Capture(
        cell=Cell(scenario=scenario, build=build, params=params or {}),
        pass_name="waits" if off_cpu else "profile",
        load=Load(seconds=3, transactions=NOTIFICATIONS, notifications=NOTIFICATIONS),
        readings=[OffCpuProfile(path=path) if off_cpu else on_cpu],
        warnings=list(warnings),
    )
    writer.add(name, capture)
