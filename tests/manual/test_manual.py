"""The tutorials' commands work, links lead somewhere, and every finding and warning is explained."""

import os
import re
import subprocess

import pytest
from support.attach import server
from support.programs import PGDRILL, ROOT, system_prefix
from support.recordings import results_of

PAGES = [*ROOT.glob("*.md"), *sorted(ROOT.glob("flamegraphs/**/README.md")), *sorted(ROOT.glob("docs/*.md"))]
# The recording that each finding's example is quoted from.
EXAMPLES = {
    "commit-lock": "burst",
    "fsync-under-lock": "burst",
    "standby-under-lock": "dead-standby",
    "notify-storm": "storm",
    "nobody-listens": "hundred-notifiers",
    "near-ceiling": "near-ceiling",
    "cpu-throttled": "cpu-quota",
    "cpu-contention": "neighbour",
    "heavy-queries": "heavy-queries",
    "connection-storm": "connection-storm",
    "memory-pressure": "little-memory",
    "slow-disk": "slow-disk",
    "checkpoint-pressure": "checkpoints",
    "stalled-listener": "deaf-listener",
    "slow-listener": "slow-listener",
    "busy-listener": "busy-listener",
    "queue-filling": "deaf-listener",
    "notify-errors": "full-queue",
    "listener-gone": "crashed-worker",
    "listener-flapping": "flapping",
    "pooled-listener": "pooled-listener",
    "channel-mismatch": "wrong-case",
    "thundering-herd": "herd",
    "wasted-wakeups": "idle-listeners",
    "fan-out": "fan-out",
    "listen-churn": "churn",
    "listener-leak": "leak",
    "channel-hoard": "hoard",
}


def follow(tutorial, folder, shortened, **variables):
    """Run a tutorial's commands as root, in a stand-in for the checkout. `shortened` replaces words, to save time."""
    for name in ("patches", "scenarios"):
        (folder / name).symlink_to(ROOT / name)
    for name, verb in (("analyze", ""), ("collect.sh", "collect")):
        (folder / name).write_text(f'#!/bin/sh\nexec {" ".join(PGDRILL)} {verb} "$@"\n')
        (folder / name).chmod(0o755)
    script = "".join(re.findall(r"```sh\n(.*?)```", (ROOT / "docs" / tutorial).read_text(), re.S))
    for old, new in shortened.items():
        assert old in script
        script = script.replace(old, new)
    env = {**os.environ, **variables, "PATH": f"{system_prefix() / 'bin'}:{os.environ['PATH']}"}
    argv = ["bash", "-ec", f'sudo() {{ "$@"; }}\n{script}']
    done = subprocess.run(argv, cwd=folder, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.tracing
def test_the_tutorial_on_a_slow_server(tmp_path):
    """The practice load is ended where the reader waits for its end."""
    shortened = {"--time 15": "--time 3", "--time 5": "--time 1", "-T 30": "-T 300", "wait\n": "kill $!; wait\n"}
    with server() as target:
        printed = follow("tutorial-server.md", tmp_path, shortened, DSN=target.dsn)
    assert all(
        words in printed for words in ("commit-lock", '"orders"', "channel_1", "NOTIFY is not this server's problem")
    )


@pytest.mark.tracing
@pytest.mark.compiles
def test_the_tutorial_on_a_patch(tmp_path):
    """So brief a run may have any verdict. That nolock is faster is tested on the recording `100x1`."""
    printed = follow("tutorial-patch.md", tmp_path, {"--yes": "--yes --time 1 --allow-busy"})
    assert re.search(r"^100x1 +stock +mine +\d.* (faster|slower|same|unclear)", printed, re.M)
    assert "--build=mine=patches/from-15.patch" in printed


def finding_sections():
    """Return the text under each finding's heading."""
    page = (ROOT / "docs" / "findings.md").read_text()
    return dict(re.findall(r"^### `([a-z-]+)`\n(.*?)(?=^#)", page, re.M | re.S))


def test_every_finding_and_warning_is_on_its_page():
    source = "".join(path.read_text() for path in (ROOT / "src" / "pgdrill").rglob("*.py"))
    raised = set(re.findall(r'\b(?:(?:Notice|Fault|make_finding)\(\s*|warning_id = )"([a-z]+(?:-[a-z]+)*)"', source))
    first_cells = re.findall(r"^\| (.*?) \|", (ROOT / "docs" / "warnings.md").read_text(), re.M)
    warnings = set(re.findall(r"`([a-z-]+)`", " ".join(first_cells)))
    assert warnings | set(finding_sections()) == raised


@pytest.mark.parametrize("name", finding_sections())
def test_a_finding_has_a_fix_and_an_example_of_real_output(name, recorded):
    section = finding_sections()[name]
    [result] = results_of(recorded(EXAMPLES[name]))
    [text] = [finding["text"] for finding in result["findings"] if finding["id"] == name]
    [example] = re.findall(r"^> (.*)", section, re.M)
    assert "**Fix:**" in section
    for part in example.split(" [...] "):
        assert part in text


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings], path
