import json

import pytest
from support.attach import WITHOUT_ROOT
from support.fake_host import path_without
from support.programs import pgdrill, pgdrill_process

pytestmark = pytest.mark.tracing


def problems(output):
    return {
        row["capability"]: row["problem"] for row in json.loads(output)["tables"][0]["rows"] if row["works"] == "no"
    }


def test_everything_works_on_a_host_that_is_set_up():
    rows = pgdrill("doctor").stdout.splitlines()[4:]
    assert len(rows) == 9
    assert all(" yes " in row for row in rows)


def test_a_missing_tool_and_one_that_only_pretends_are_told_apart(tmp_path):
    env = path_without(tmp_path / "bin", "perf", "bpftrace")
    (tmp_path / "bin/bpftrace").write_text("#!/bin/sh\necho no such tracepoint >&2; exit 1\n")
    (tmp_path / "bin/bpftrace").chmod(0o755)
    failures = problems(pgdrill("doctor", "--format", "json", env=env, status=1).stdout)
    assert failures.keys() == {"perf", "bpftrace"}
    assert "apt-get install" in failures["perf"]
    assert "cannot attach" in failures["bpftrace"]


def test_without_root_the_fix_is_sudo():
    done = pgdrill_process("doctor", "--format", "json", launcher=WITHOUT_ROOT, status=1)
    failures = problems(done.stdout)
    assert "sudo" in failures["bpftrace"]
    assert "client" not in failures
