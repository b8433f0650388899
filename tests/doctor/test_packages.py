import io
import os

import pytest
from support.fake_host import fake_apt, path_without

from pgdrill.doctor import packages
from pgdrill.errors import PgdrillError
from pgdrill.instruments.registry import PASSES, tools_for
from pgdrill.postgres.builds.recipe import BuildOptions


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture
def host(tmp_path, monkeypatch):
    """Root on a Debian that lacks some programs, with no terminal. It returns a function that lists apt-get's calls."""

    def make(*missing, unknown="nothing", distribution="debian"):
        monkeypatch.setenv("PATH", path_without(tmp_path / "bin", *missing)["PATH"])
        monkeypatch.setattr(packages, "os_release", lambda: {"ID": distribution})
        monkeypatch.setattr(os, "geteuid", lambda: 0)
        monkeypatch.setattr("sys.stdin", io.StringIO())
        log = fake_apt(tmp_path / "bin", unknown=unknown)
        return lambda: log.read_text().splitlines()

    return make


def test_nothing_missing_runs_nothing_and_says_nothing(host, capfd):
    calls = host()
    packages.ensure_packages(compiling=None, tools=tools_for(["timing"]), yes=True)
    assert (calls(), capfd.readouterr()) == ([], ("", ""))


def test_only_what_the_run_uses_is_installed(host):
    calls = host("bison", "bpftrace", "perf")
    packages.ensure_packages(compiling=None, tools=tools_for(["timing", "signals"]), yes=True)
    assert calls() == ["update", "install --yes --no-install-recommends --no-remove bpftrace"]


def test_without_a_terminal_an_essential_package_stops_the_run(host):
    calls = host("bison")
    with pytest.raises(PgdrillError, match=r"without bison.*--yes.*apt-get install --no-install-recommends bison"):
        packages.ensure_packages(compiling=BuildOptions(), tools=tools_for([]), yes=False)
    assert calls() == []


@pytest.mark.parametrize(("answer", "installs"), [("y\n", True), ("YES\n", True), ("\n", False), ("", False)])
def test_a_terminal_is_asked(host, monkeypatch, capfd, answer, installs):
    calls = host("bpftrace")
    monkeypatch.setattr("sys.stdin", Terminal(answer))
    packages.ensure_packages(compiling=None, tools=tools_for(["signals"]), yes=False)
    stderr = capfd.readouterr().err
    assert "Install bpftrace? [y/N]" in stderr
    assert bool(calls()) == installs
    assert ("going on without bpftrace" in stderr) != installs


def test_a_tracer_that_the_release_lacks_keeps_nothing_else_out(host, capfd):
    host("bison", "bpftrace", unknown="bpftrace")
    packages.ensure_packages(compiling=BuildOptions(), tools=tools_for(["signals"]), yes=True)
    assert "going on without bpftrace: `apt-get install bpftrace` did not provide it" in capfd.readouterr().err


def test_another_distribution_is_only_told(host, capfd):
    calls = host("bpftrace", "flex", distribution="fedora")
    packages.ensure_packages(compiling=None, tools=tools_for(["signals"]), yes=True)
    assert "this distribution's packages for bpftrace" in capfd.readouterr().err
    with pytest.raises(PgdrillError, match="without flex"):
        packages.ensure_packages(compiling=BuildOptions(), tools=tools_for([]), yes=True)
    assert calls() == []


def test_without_root_nothing_is_tried(host, monkeypatch, capfd):
    calls = host("bpftrace")
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    packages.ensure_packages(compiling=None, tools=tools_for(PASSES), yes=True)
    assert "installing needs root" in capfd.readouterr().err
    assert calls() == []


def test_no_package_is_a_server():
    names = [name for need in packages.all_needs(tracing_only=False) for name in need.packages.split()]
    assert "libpq-dev" in names
    assert not [name for name in names if "postgres" in name]
