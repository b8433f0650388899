"""What the benchmarks that drive scenarios share."""

import contextlib
import json
import subprocess
import sys
import tempfile
from pathlib import Path

from pgdrill.benchmark.loads.client.program import client_program
from pgdrill.benchmark.loads.placement import Pin
from pgdrill.benchmark.loads.script import Workload, load_scenario
from pgdrill.benchmark.loads.side import ServerRequirements, Testbed, start_side
from pgdrill.benchmark.loads.steady import SteadyTurns
from pgdrill.benchmark.loads.traits import learn_traits
from pgdrill.benchmark.loads.verbs import StandbyCall
from pgdrill.postgres.builds.provide import provide_builds
from pgdrill.postgres.builds.recipe import BuildOptions
from pgdrill.postgres.builds.specs import parse_specs
from pgdrill.postgres.servers.cluster import data_template
from pgdrill.runs.loads import sum_loads

PGDRILL = [sys.executable, "-m", "pgdrill"]


@contextlib.contextmanager
def started(scenario, spec="stock", parts=(), **settings):
    """A side at a scenario's first `measure`."""
    [build] = provide_builds(parse_specs([spec]), None, BuildOptions(tuple(parts)))
    with data_template(build) as template:
        testbed = Testbed(
            client_program(build.bindir), build.bindir, {build.info.name: template}, settings, timeout=120
        )
        needs = ServerRequirements(settings={"max_connections": "1020"} if scenario == "idle-listeners" else {})
        if scenario == "sync-standby":
            needs.standby = StandbyCall(sync=True)
        with start_side(testbed, Workload(load_scenario(scenario), {}), needs, build) as side:
            side.advance()
            yield side


@contextlib.contextmanager
def steady(scenario, spec="stock"):
    """A scenario's load, paused, as `collect` has it."""
    with started(scenario, spec) as side, contextlib.ExitStack() as resources:
        yield SteadyTurns(side, learn_traits(side), Pin.AUTO, resources)


def answer(*words):
    """The JSON that a verb prints."""
    done = subprocess.run([*PGDRILL, *map(str, words), "--format", "json"], capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(done.stderr)
    return json.loads(done.stdout)


def collect(*words):
    """The summary of a run that is not kept."""
    with tempfile.TemporaryDirectory() as folder:
        return answer("collect", *words, "--out", Path(folder, "run"))


def rate(load, turns):
    """Once the load has finished."""
    held = sum_loads(load.full_rate_loads(turns))
    return held.transactions / held.seconds
