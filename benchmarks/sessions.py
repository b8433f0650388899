"""What the benchmarks that drive scenarios share."""

import contextlib
import json
import subprocess
import sys

from pgdrill.builds.provide import provide_builds
from pgdrill.builds.specs import parse_specs
from pgdrill.collect.client.program import client_program
from pgdrill.collect.cluster import data_template
from pgdrill.collect.scenario.driver import Driver
from pgdrill.collect.scenario.script import Workload, load_scenario
from pgdrill.collect.scenario.session import Bench, Needs, start_session

PGDRILL = [sys.executable, "-m", "pgdrill"]


@contextlib.contextmanager
def driven(scenario, spec="stock", **settings):
    """A warm server at a scenario's first `measure`, and its driver."""
    [build] = provide_builds(parse_specs([spec]), None)
    with data_template(build) as template:
        bench = Bench(client_program(build.bindir), build.bindir, {build.info.name: template}, settings, timeout=120)
        needs = Needs(settings={"max_connections": "1020"} if scenario == "idle-listeners" else {})
        with start_session(bench, Workload(load_scenario(scenario), {}), needs, build) as session:
            session.advance()
            yield Driver.warmed_up(session, None)


def answer(*words):
    """The JSON that a verb prints."""
    done = subprocess.run([*PGDRILL, *map(str, words), "--format", "json"], capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(done.stderr)
    return json.loads(done.stdout)


def rate(loads):
    return sum(load.transactions for load in loads) / sum(load.seconds for load in loads)
