"""Every command that pgdrill tells a user to run is one that this user has."""

import html
import os
import shutil
import subprocess
import tarfile

import pytest
from support.made_up_runs import add_blocks, made_up_run, steady
from support.programs import ROOT, pgdrill

from pgdrill.runs.schema import Notice
from pgdrill.system.invocation import own_command


@pytest.fixture
def run(tmp_path):
    with made_up_run(tmp_path / "run", command=["pgdrill", "collect", "1x1"]) as writer:
        add_blocks(writer, "1x1", {}, {"stock": steady(900, 910), "nolock": steady(900, 910)})
        writer.run.manifest.warnings.append(Notice("advice", "Try `pgdrill doctor` now."))
    return tmp_path / "run"


def from_checkout(checkout):
    return {**os.environ, "PGDRILL_CHECKOUT": str(checkout)}


def test_the_front_door_tells_pgdrill_of_itself():
    done = subprocess.run(["./collect.sh", "--no-such-option"], cwd=ROOT, capture_output=True, text=True)
    assert "Try './analyze collect --help'" in done.stderr


@pytest.mark.parametrize(("cwd", "folder"), [(ROOT, "."), ("/", str(ROOT))], ids=["in the checkout", "elsewhere"])
def test_the_report_the_summary_and_errors_name_the_front_doors(run, cwd, folder):
    options = {"env": from_checkout(ROOT), "cwd": cwd}
    pgdrill("report", run, **options)
    page = html.unescape((run / "report.html").read_text())
    assert f"<pre>{folder}/collect.sh 1x1</pre>" in page
    assert f"<code>{folder}/analyze doctor</code>" in page
    assert f"`{folder}/analyze doctor`" in (run / "summary.txt").read_text()
    assert f"`{folder}/collect.sh idle-listeners`" in pgdrill("scaling", run, status=1, **options).stderr


def test_an_installed_program_goes_by_its_path_unless_path_finds_it(tmp_path, monkeypatch):
    installed = tmp_path / "pgdrill"
    installed.touch(0o755)
    monkeypatch.setattr("sys.argv", [str(installed)])
    monkeypatch.setenv("PATH", "/nowhere")
    assert own_command(["pgdrill", "doctor"]) == [str(installed), "doctor"]
    monkeypatch.setenv("PATH", str(tmp_path))
    assert own_command(["pgdrill", "doctor"]) == ["pgdrill", "doctor"]


def test_the_mail_has_no_path_of_its_sender_and_its_script_finds_the_readers_pgdrill(run, tmp_path):
    mail = pgdrill("share", run, env=from_checkout("/home/somebody/pgdrill")).stdout
    assert "  ./collect.sh 1x1" in mail and "`./analyze doctor`" in mail and "somebody" not in mail

    checkout, programs = tmp_path / "checkout", tmp_path / "bin"
    (checkout / "src" / "pgdrill").mkdir(parents=True)
    programs.mkdir()
    for stand_in in (checkout / "analyze", programs / "pgdrill"):
        stand_in.write_text(f'#!/bin/sh\necho {stand_in.name} "$1" "$2"\n')
        stand_in.chmod(0o755)
    (programs / "dirname").symlink_to(shutil.which("dirname"))
    with tarfile.open(next(run.glob("share/*.tar.gz"))) as archive:
        [name] = [name for name in archive.getnames() if name.endswith("repeat.sh")]
        (tmp_path / "repeat.sh").write_bytes(archive.extractfile(name).read())

    def repeat(cwd):
        argv = ["/bin/sh", tmp_path / "repeat.sh"]
        done = subprocess.run(argv, cwd=cwd, env={"PATH": str(programs)}, capture_output=True, text=True)
        return done.stdout + done.stderr

    assert repeat(checkout) == "analyze collect 1x1\n"
    assert repeat(tmp_path) == "pgdrill collect 1x1\n"
    checkout.chmod(0o1777)
    (programs / "pgdrill").unlink()
    assert "pgdrill is not on PATH" in repeat(checkout)
