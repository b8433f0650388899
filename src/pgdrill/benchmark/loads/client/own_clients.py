"""Load a build with its own pgbench and libpq, which are then trusted no more than its server is."""

import contextlib
import json
import os
import shlex
import shutil
import signal
import sys
from collections.abc import Iterator
from pathlib import Path

from pgdrill.postgres.builds.build import Build
from pgdrill.postgres.builds.clients import libpq_of, pgbench_of
from pgdrill.system.confinement import Confinement
from pgdrill.system.process import launchers
from pgdrill.system.scratch import scratch_folder
from pgdrill.system.users import server_user

_LAUNCH = Path(__file__).with_name("launch_confined.py")


@contextlib.contextmanager
def own_clients(build: Build, client: Path, tcp_port: int | None) -> Iterator[tuple[Path, Path]]:
    """Yield a script that starts pgdrill's `client` with the build's libpq, and the only folder that it can write in.

    Beside that script is a `pgbench` that starts the build's own in the same way. `tcp_port` is the server's, if any.
    """
    with scratch_folder() as folder:
        folder.chmod(0o711)
        commands, copies, home = folder / "commands", folder / "copies", folder / "home"
        for path in (commands, copies, home):
            path.mkdir()
            path.chmod(0o755)
        if user := server_user():
            os.chown(home, *user)

        confinement = Confinement([home], connect_port=tcp_port)
        launcher = launchers(user, confinement, signal.SIGKILL)
        if libpq := libpq_of(build):  # It is set last, or the launchers would load the build's libraries as root.
            folders = filter(None, [str(libpq.parent), os.environ.get("LD_LIBRARY_PATH")])
            launcher += ["env", f"LD_LIBRARY_PATH={os.pathsep.join(folders)}"]
        settings = {"launcher": launcher, "environment": confinement.environment(), "copies": copies, "home": home}
        (folder / "settings.json").write_text(json.dumps(settings, default=str))

        reachable_client = Path(shutil.copy(client, copies))
        reachable_client.chmod(0o755)
        for name, program in {"pgdrill-client": reachable_client, "pgbench": pgbench_of(build)}.items():
            if program:
                words = [sys.executable, "-I", "-S", _LAUNCH, folder / "settings.json", program]
                (commands / name).write_bytes(os.fsencode(f'#!/bin/sh\nexec {shlex.join(map(str, words))} "$@"\n'))
                (commands / name).chmod(0o755)
        yield commands / "pgdrill-client", home
