"""The screen of `pgdrill watch`, in a real terminal."""

import shlex
import shutil
import subprocess

import pytest
from support import incidents
from support.attach import server
from support.incidents import Stage
from support.programs import PGDRILL, eventually, pgdrill

from pgdrill.instruments.registry import open_run
from pgdrill.live.summary import summarize_live
from pgdrill.live.watch.history import Status
from pgdrill.live.watch.layout import lay_out


@pytest.mark.tracing
def test_it_shows_trouble_at_80_by_24_and_gives_the_terminal_back(tmp_path):
    if not shutil.which("tmux"):
        pytest.skip("tmux is not installed")

    def tmux(*words):
        argv = ["tmux", "-u", "-f", "/dev/null", "-S", "socket", *words]
        return subprocess.run(argv, cwd=tmp_path, capture_output=True, text=True, check=True).stdout

    def screen_with(*texts):
        def matching():
            screen = tmux("capture-pane", "-p")
            return screen if all(text in screen for text in texts) else None

        return eventually(matching)

    with server() as target, Stage(target) as stage:
        command = shlex.join([*map(str, PGDRILL), "watch", "--dsn", target.dsn])
        tmux("new-session", "-d", "-x80", "-y24", f"echo before; {command}; echo status $?; stty -a; read line")
        stage.callback(tmux, "kill-session")
        stage.listeners("[bold]till", 30, "sold\x1b[2J")
        assert "before" not in screen_with("NOTIFY is not this server's problem", "30 listening")
        incidents.pileup(stage)
        lines = screen_with(
            "commit-lock: vault, trigger tell", 'of "vault"', "waiting for the commit lock"
        ).splitlines()
        assert lines[0].startswith("pgdrill watch") and lines[0].endswith("q quits") and len(lines) == 24
        assert lines[2].startswith("Headroom") and "[bold]till" in lines[-2] and r"sold\x1b[2J" in lines[-2]
        tmux("send-keys", "q")
        assert "before" in screen_with("status 0", " icanon", " echo ")
    assert [path.name for path in tmp_path.iterdir()] == ["socket"]


@pytest.mark.parametrize("name", ["pileup", "full-queue", "idle-listeners", "pileup-by-sql", "no-load"])
@pytest.mark.parametrize(("width", "height"), [(80, 24), (200, 60), (40, 10), (1, 1)])
def test_it_fits_any_terminal(recorded, name, width, height):
    summary = summarize_live(open_run(recorded(name)))
    screen = lay_out(Status(summary, summary), "a message " * 30, width, height)
    lines = screen.split(allow_blank=True)
    assert len(lines) == height and max(line.cell_len for line in lines) <= width
    assert height < 24 or all(finding.id in screen.plain for finding in summary.result.findings)


def test_without_a_terminal_it_needs_somewhere_to_write(tmp_path):
    assert "no terminal" in pgdrill("watch", "--dsn", f"host={tmp_path}", status=2).stderr
