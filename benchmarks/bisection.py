"""`pgdrill bisect` must find a regression of 15% or less among 16 commits, one of which does not compile.

Run it as root. The stock build is compiled first, and is not timed. Every commit's own build is.
About 5 minutes.
"""

import subprocess
import tempfile
import time
from pathlib import Path

from sessions import PGDRILL, answer
from targets import verdict

from pgdrill.postgres.builds.releases import release_tarball

PATCH = Path(__file__).with_name("burn.patch")
COMMITS, BROKEN, CULPRIT = 16, 8, 11
TURNS_OF_THE_LOOP = 6500  # about 11 us, which is 9% of 1x1's tps on a 2 GHz Xeon


def make_history(checkout):
    def git(*words):
        identity = ["-c", "user.name=benchmark", "-c", "user.email=benchmark@example.org", "-c", "gc.auto=0"]
        subprocess.run(["git", *identity, *words], cwd=checkout, check=True)

    subprocess.run(["tar", "-xf", release_tarball(None), "--strip-components=1", "-C", checkout], check=True)
    git("init", "-q")
    git("add", "--force", ".")
    git("commit", "-qm", "Release")
    source = checkout / "src/backend/commands/async.c"
    for number in range(1, COMMITS + 1):
        if number == CULPRIT:
            patch = PATCH.read_text().replace("3800", str(TURNS_OF_THE_LOOP))
            subprocess.run(["patch", "-sp1", "--no-backup-if-mismatch"], input=patch.encode(), cwd=checkout, check=True)
        text = source.read_text().replace("#error\n", "")
        source.write_text(f"{text}/* {number} {time.time()} */\n" + ("#error\n" if number == BROKEN else ""))
        git("commit", "-qam", f"Change {number}")


def main():
    subprocess.run([*PGDRILL, "build", "stock"], check=True, stdout=subprocess.DEVNULL)
    with tempfile.TemporaryDirectory() as checkout, tempfile.TemporaryDirectory() as out:
        make_history(Path(checkout))
        started = time.monotonic()
        bisection = answer("bisect", "1x1", "--source", checkout, "--good", f"HEAD~{COMMITS}", "--out", out)
        took = time.monotonic() - started
    for step in bisection["steps"]:
        measured = f", {step['ratio']:.3f} after {step['blocks']} blocks" if step["ratio"] else ""
        print(f"{step['subject']}: {step['answer']}{measured}")
    [subject] = [step["subject"] for step in bisection["steps"] if step["commit"] == bisection["first_bad"]]
    verdict("first bad commit", subject, f"Change {CULPRIT}", subject == f"Change {CULPRIT}")
    verdict("wall time", f"{took:.0f} s", "5 minutes", took <= 300)


if __name__ == "__main__":
    main()
