"""A rehearsal must predict within 25% what a fix gains when it is really applied, as plain pgbench measures it.

usage: python benchmarks/rehearsal.py [--prefix DIR] [--rounds N] [SITUATION...]. Run it as root. 12 minutes a round.
"""

import argparse
import contextlib
import json
import re
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from targets import verdict

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from support.attach import listeners, load, pgbench_command, server
from support.host_incidents import INSERT, limit_writes
from support.incidents import Stage
from support.programs import PGDRILL, pgdrill_process, system_prefix

from pgdrill.instruments.registry import open_run
from pgdrill.live.evidence import LiveEvidence
from pgdrill.live.fixes import batch_through_outbox

TARGET = 0.25
PAYLOAD = "extract(epoch FROM clock_timestamp())::text"
PAIRS, SECONDS = 4, 3  # of plain runs without and with each fix


class Load(NamedTuple):
    script: str
    clients: int
    rate: int | None
    fixes: list[str]


def commit_pileup(stage):
    stage.table("sales", "sold", PAYLOAD)
    return Load(INSERT, 40, None, ["no-notify", "batch", "async-commit"])


def slow_disk(stage):
    stage.table("sales", "sold", PAYLOAD)
    stage.listeners("till", 1, "sold")
    limit_writes(stage, 300)
    return Load(INSERT, 16, 500, ["no-notify", "batch", "async-commit"])


def idle_listeners(stage):
    stage.gateway = [stage.session("gateway", f"LISTEN user_{number}") for number in range(300)]
    stage.enter_context(listeners(stage.target, 1, "prices", application="worker"))
    return Load(f"SELECT pg_notify('prices', {PAYLOAD})", 1, 50, ["one-listener"])


def larger_transactions(stage):
    """pgbench's own transaction, less its hot rows, with a trigger. The twin has to imitate work that it cannot see."""
    subprocess.run(pgbench_command(stage.target, "-iq", "-s", 5), capture_output=True, check=True)
    stage.table("sales", "sold", PAYLOAD)
    stage.listeners("till", 1, "sold")
    statements = ["UPDATE pgbench_accounts SET abalance = abalance + 1 WHERE aid = :id"]
    statements += ["SELECT sum(abalance) FROM pgbench_accounts WHERE aid BETWEEN :id AND :id + 200", INSERT]
    script = "\\set id random(1, 500000)\n" + ";\n".join(["BEGIN", *statements, "COMMIT"])
    return Load(script, 40, None, ["no-notify"])


SITUATIONS = {
    situation.__name__: situation for situation in (commit_pileup, slow_disk, idle_listeners, larger_transactions)
}


@contextlib.contextmanager
def applied(fix, stage, batch_scripts):
    """Apply a fix to the real server. For `batch`, that is the SQL which a finding would advise."""
    with Stage(stage.target) as fixed:
        if fix == "no-notify":
            fixed.sql("ALTER TABLE sales DISABLE TRIGGER tell")
            fixed.callback(fixed.sql, "ALTER TABLE sales ENABLE TRIGGER tell")
        elif fix == "async-commit":
            fixed.sql("ALTER ROLE postgres SET synchronous_commit = off")
            fixed.callback(fixed.sql, "ALTER ROLE postgres RESET synchronous_commit")
        elif fix == "batch":
            apply, relay, undo = batch_scripts
            fixed.sql(apply)
            fixed.callback(fixed.sql, undo)
            fixed.load("relay", f"{relay}\n\\sleep 50 ms")
        else:
            for number, session in enumerate(stage.gateway[1:], 1):
                session.execute("UNLISTEN *")
                stage.gateway[0].execute(f"LISTEN user_{number}")
                fixed.callback(session.execute, f"LISTEN user_{number}")
        yield


def batch_sql(run):
    """Return the scripts that put an outbox in the place of the run's trigger, that empty it, and that undo this."""
    attach = open_run(run)
    triggers = [sender for sender in LiveEvidence.of(attach, attach.cells()[0]).senders if sender.table]
    return batch_through_outbox(triggers[0]) if triggers else []


def plain_tps(target, shape):
    argv = pgbench_command(target, "-n", "-c", shape.clients, "-T", SECONDS, "-f", "/dev/stdin")
    output = subprocess.run(argv, input=shape.script, capture_output=True, text=True, check=True).stdout
    return float(re.search(r"tps = ([\d.]+)", output)[1])


def real_gain(fix, stage, shape, sql):
    without, with_fix = [], []
    for _ in range(PAIRS):
        without.append(plain_tps(stage.target, shape))
        with applied(fix, stage, sql):
            with_fix.append(plain_tps(stage.target, shape))
    return statistics.fmean(without), statistics.fmean(with_fix)


def one_round(situation, prefix, folder):
    """Return each fix's predicted and real gain, or nothing if there was no prediction."""
    with server(prefix, max_connections=400) as target, Stage(target) as stage:
        shape = situation(stage)
        with load(target, shape.script, shape.clients, *([f"--rate={shape.rate}"] if shape.rate else [])):
            pgdrill_process("attach", "--dsn", target.dsn, "--time", 15, "--out", folder / "attach")
        argv = [*PGDRILL, "rehearse", folder / "attach", "--build", prefix, "--try", ",".join(shape.fixes)]
        argv += ["--beside-server", "--out", folder / "rehearsal", "--format", "json"]
        done = subprocess.run(argv, capture_output=True, text=True, check=False)
        rehearsal = json.loads(done.stdout or sys.exit(done.stderr))["rehearsal"]
        checks = (f"{check['quantity']} {check['twin']:.3g}/{check['server']:.3g}" for check in rehearsal["checks"])
        print(f"  twin/server: {', '.join(checks)}", *rehearsal["differences"], flush=True)
        gains = {}
        for prediction in rehearsal["predictions"][1:]:
            fix, predicted = prediction["fix"], prediction["gain"]["mean"]
            before, after = real_gain(fix, stage, shape, batch_sql(folder / "attach"))
            ceilings = f"{rehearsal['predictions'][0]['ceiling']['mean']:,.0f} to {prediction['ceiling']['mean']:,.0f}"
            real = f"{after / before:.2f} ({before:,.0f} to {after:,.0f})"
            print(f"  {fix}: predicted {predicted:.2f} ({ceilings}), really {real}", flush=True)
            gains[fix] = predicted, after / before
        return gains


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("situations", nargs="*", metavar="SITUATION", default=list(SITUATIONS))
    parser.add_argument("--prefix", default=system_prefix())
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    for name in options.situations:
        rounds = []
        for _ in range(options.rounds):
            with tempfile.TemporaryDirectory() as folder:
                rounds.append(one_round(SITUATIONS[name], options.prefix, Path(folder)))
        predicted = [gains for gains in rounds if gains]
        verdict(f"{name}, rounds with a prediction", len(predicted), options.rounds, len(predicted) == options.rounds)
        for fix in predicted[0] if predicted else ():
            errors = [gains[fix][0] / gains[fix][1] - 1 for gains in predicted]
            figure = ", ".join(f"{error:+.0%}" for error in errors)
            verdict(f"{name}, {fix}", figure, f"within {TARGET:.0%}", max(map(abs, errors)) <= TARGET)


if __name__ == "__main__":
    main()
