"""A PATH on which chosen programs are missing, and whose apt-get only pretends."""

import os
import shutil
from pathlib import Path


def path_without(folder, *missing):
    """Fill `folder` with links to every program on PATH but `missing`, and return an environment that has only it."""
    folder.mkdir()
    for source in os.environ["PATH"].split(os.pathsep):
        for program in Path(source).glob("*"):
            if program.name not in missing and not (folder / program.name).is_symlink():
                (folder / program.name).symlink_to(program)
    return {**os.environ, "PATH": str(folder)}


def fake_apt(folder, *, unknown="nothing"):
    """Write an apt-get that logs its calls, and installs a program named after each package. Return the log."""
    log = folder / "apt.log"
    log.touch()
    (folder / "apt-get").unlink(missing_ok=True)
    (folder / "apt-get").write_text(f"""#!/bin/bash
echo "$*" >> {log}
[[ $1 == install ]] || exit 0
[[ " $* " != *" {unknown} "* ]] || exit 100
for word in "${{@:2}}"; do [[ $word == -* ]] || ln -s {shutil.which("true")} {folder}/"$word"; done
""")
    (folder / "apt-get").chmod(0o755)
    return log
