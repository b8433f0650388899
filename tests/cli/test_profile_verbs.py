import csv
import io
import json
import subprocess
import sys

import pytest
from support.made_up_runs import add_stacks, made_up_run
from support.profiles import HOSTILE, STACKS
from support.programs import pgdrill, pgdrill_process

from pgdrill.instruments.cpu.profiles import cell_profile
from pgdrill.instruments.registry import open_run
from pgdrill.output.files import write_profile_files
from pgdrill.output.profiles import flame_svg
from pgdrill.runs.schema import Load, Notice
from pgdrill.summaries import evidence_of, summarize

COMMIT = "notifier;main;PostgresMain;CommitTransaction"
NOLOCK = {f"{COMMIT};AtCommit_Notify;__GI___kill;do_syscall_64_[k]": 300, "listener;main;PostgresMain;recv": 200}
STOCK = {**NOLOCK, f"{COMMIT};LockSharedObject": 500}


@pytest.fixture
def run(tmp_path):
    with made_up_run(tmp_path / "run") as writer:
        add_stacks(writer, "100x1", "stock", STOCK)
        add_stacks(writer, "100x1", "stock", {f"{COMMIT};WaitOnLock": 9000}, off_cpu=True)
        add_stacks(writer, "100x1", "nolock", NOLOCK)
        for clients in "12":
            lost = [Notice("lost-samples", "perf lost some.")]
            add_stacks(writer, "sweep", "stock", NOLOCK, params={"clients": clients}, warnings=lost)
    return tmp_path / "run"


def rows(*args):
    return list(csv.DictReader(io.StringIO(pgdrill(*args, "--format", "csv").stdout)))


def test_the_drill_down_of_a_run(run):
    assert pgdrill("tree", run, "--scenario", "100x1", "--build", "stock").stdout == (
        "100x1 on stock: 100% is 1,000 us per NOTIFY, from 1,000 samples.\n"
        "\n"
        "us per\n"
        "NOTIFY\n"
        " 1,000  - 100% PostgresMain\n"
        "   800     - 80% CommitTransaction\n"
        "   500          50% LockSharedObject\n"
        "   300        + 30% AtCommit_Notify\n"
        "   200       20% recv\n"
    )


def test_role_param_and_off_cpu_choose_within_a_run(run):
    (first, *_) = rows("top", run, "--param", "clients=2", "--role", "listener")
    assert (first["function"], float(first["self"]), first["unit"]) == ("recv", pytest.approx(200), "us per NOTIFY")
    assert first["profile"] == "sweep clients=2 on stock, role listener"
    assert pgdrill("fold", run, "--off-cpu").stdout == f"{COMMIT};WaitOnLock 9000000000\n"


def test_an_ambiguous_choice_shows_all_or_lists_the_choices(run):
    shown = pgdrill("tree", run)
    assert shown.stdout.count("% PostgresMain") == 4
    assert "sweep clients=1 on stock: perf lost some." in shown.stderr
    assert "  --scenario sweep --param clients=2 --build stock\n" in pgdrill("flame", run, status=2).stderr
    assert "--scenario 100x1 --build nolock" in pgdrill("top", run, "--scenario", "nope", status=2).stderr


def test_diff_of_a_runs_builds(run, tmp_path):
    first = rows("diff", run, "--scenario", "100x1", "--svg", tmp_path / "diff.svg")[0]
    assert (first["function"], first["verdict"], first["unit"]) == ("LockSharedObject", "gone", "us per transaction")
    assert float(first["total_change"]) == pytest.approx(-500)
    assert "LockSharedObject (500 to 0, gone" in (tmp_path / "diff.svg").read_text()
    assert rows("diff", run, "--build", "nolock", "--build", "stock")[0]["verdict"] == "new"
    assert {row["verdict"] for row in rows("diff", run, run)} == {""}


def test_diff_of_two_files(tmp_path):
    (tmp_path / "a").write_text("main;f 1000\nmain;g 999\n")
    (tmp_path / "b").write_text("main;f 4000\nmain;g 1998\n")
    first = rows("diff", tmp_path / "a", tmp_path / "b", "--unit", "ms", "--transactions", "1000,2000")[0]
    assert (first["function"], float(first["self_change"])) == ("f", pytest.approx(1000))
    assert "needs two inputs" in pgdrill("diff", tmp_path / "a", status=2).stderr


def test_a_runs_files(run):
    names = {path.name for path in write_profile_files(open_run(run), summarize(open_run(run)))}
    stems = ["100x1.stock", "100x1.stock.off-cpu", "100x1.nolock", "sweep.clients=1.stock", "sweep.clients=2.stock"]
    expected = {f"{stem}.{kind}" for stem in stems for kind in ("svg", "txt", "folded")}
    assert names == expected | {"100x1.stock-vs-nolock.svg", "100x1.stock-vs-nolock.txt"}
    assert "500          50% LockSharedObject" in (run / "flamegraphs/100x1.stock.txt").read_text()


def test_without_flamegraph_the_rest_is_written(run, monkeypatch, capsys):
    monkeypatch.setattr(flame_svg, "find_flamegraph", lambda: None)
    assert {path.suffix for path in write_profile_files(open_run(run), summarize(open_run(run)))} == {".txt", ".folded"}
    assert capsys.readouterr().err.count("libdevel-nytprof-perl") == 1


@pytest.mark.parametrize(
    ("transactions", "notifications", "per"),
    [
        (10, 30, (30, "NOTIFY")),
        (10, 0, (10, "transaction")),
        (10, None, (10, "transaction")),
        (None, None, (2, "second")),
    ],
)
def test_the_divisor(run, transactions, notifications, per):
    opened = open_run(run)
    cell = opened.cells()[0]
    opened.captures(cell)[0].load = Load(seconds=2, transactions=transactions, notifications=notifications)
    assert cell_profile(evidence_of(opened, cell), "cpu").per == per


def test_fold_reads_standard_input_and_passes_bytes_through():
    form = STACKS / "forms/perf_non_utf8.txt"
    with form.open("rb") as text:
        folded = pgdrill_process("fold", "-", stdin=text).stdout
    assert folded.encode(errors="surrogateescape") == form.with_suffix(".folded").read_bytes()


def test_fold_warns_of_misleading_stacks_and_marks_the_kernel_on_request():
    capture = STACKS / "captures/bad-frame-pointers-1x100.txt.gz"
    plain = pgdrill("fold", capture)
    assert "its caller is missing" in plain.stderr
    assert "_[k]" not in plain.stdout
    assert ";do_syscall_64_[k];" in pgdrill("fold", capture, "--mark-kernel").stdout


def test_fold_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "pgdrill", "fold", STACKS / "forms/perf_no_callchain.txt"]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    modules = {line.rpartition("|")[2].strip() for line in imports.splitlines()}
    assert "pgdrill.profiles.readers.perf_text" in modules
    assert not modules & {"google.protobuf", "html.parser", "msgspec", "numpy", "psycopg", "rich", "typer"}


@pytest.mark.parametrize(
    ("name", "total"),
    [
        ("flamegraph_svg.svg", "2,300 counts"),
        ("perf_flamegraph_html.html", "50 samples"),
        ("gdb_backtraces.txt", "6 samples"),
        ("pprof_cpu.gz", "790 ms, from 79 samples"),
    ],
)
def test_an_attached_profile_is_shown_in_its_unit(name, total):
    path = STACKS / "attached" / name
    assert f"100% is {total}." in " ".join(pgdrill("tree", path).stdout.split())
    assert {row["verdict"] for row in rows("diff", path, path)} == {""}


def test_a_diff_takes_no_nanosecond_of_a_graph_for_a_sample(tmp_path):
    for name, text in {"a": "main;f 2000001\nmain;g 30000002\n", "b": "main;f 4000001\nmain;g 28000002\n"}.items():
        (tmp_path / name).write_text(text)
        pgdrill("flame", tmp_path / name, "--unit", "ns", "-o", tmp_path / f"{name}.svg")
    graphs = tmp_path / "a.svg", tmp_path / "b.svg"
    assert {row["verdict"] for row in rows("diff", *graphs)} == {""}
    assert "does not count its samples" in " ".join(pgdrill("diff", *graphs).stdout.split())


def test_fold_writes_pprof(run, tmp_path):
    choice, out = ("--scenario", "100x1", "--build", "stock"), tmp_path / "out.pb.gz"
    pgdrill("fold", run, *choice, "--pprof", "-o", out)
    assert pgdrill("fold", out).stdout == pgdrill("fold", run, *choice).stdout
    (tmp_path / "folded").write_text("a;b 2\n")
    pgdrill("fold", tmp_path / "folded", "--unit", "us", "--pprof", "-o", out)
    assert pgdrill("fold", out).stdout == "a;b 2000\n"
    assert "--unit is for --pprof" in pgdrill("fold", tmp_path / "folded", "--unit", "us", status=2).stderr


def test_the_input_is_never_overwritten(tmp_path):
    (tmp_path / "a").write_text("a;b 1\n")
    pgdrill("flame", tmp_path / "a", "--out", tmp_path / "a", status=2)
    assert (tmp_path / "a").read_text() == "a;b 1\n"


def test_hostile_names_stay_text(tmp_path):
    file = tmp_path / "hostile"
    file.write_text("".join(f"main;{name} 1\n" for name in HOSTILE), errors="surrogateescape")
    assert "bell\\x07\\x1b[31m" in pgdrill("tree", file).stdout
    assert "<" not in pgdrill("tree", file, "--format", "md").stdout
    assert "'=cmd()" in [row["function"] for row in rows("top", file)]
    (table,) = json.loads(pgdrill("top", file, "--format", "json").stdout)["tables"]
    assert {row["function"] for row in table["rows"]} == {"main", *HOSTILE}


@pytest.mark.parametrize("verb", ["fold", "tree", "top", "flame", "diff"])
def test_a_stack_5000_deep(verb, tmp_path):
    file = tmp_path / "deep"
    file.write_text(";".join(f"f{i}" for i in range(5000)) + " 50\n")
    arguments = {"diff": [file, "--limit", "0", "--svg", tmp_path / "diff.svg"]}.get(verb, [])
    assert "f4999" in pgdrill(verb, file, *arguments).stdout
