"""Record async.c's list of listeners from a server's shared memory, into tests/fixtures/listener-lists.

The right answer is kept beside the bytes. It follows from what the sessions did, and from nothing that pgdrill reads.
Run it as root.
"""

import argparse
import json
import re
from pathlib import Path

from support.attach import server
from support.incidents import Stage
from support.programs import FIXTURES

from pgdrill.postgres.servers.shared_memory import allocations

FOLDER = FIXTURES / "listener-lists"
SLOTS = 5  # max_connections, kept low so that the list is short

# An entry is four 4-byte fields, then the channel and the payload with a zero byte after each, padded to 4 bytes.
# With channel "c" and this payload it takes 1,000 bytes. One that does not fit in the rest of a page starts the next.
PAYLOAD = "x" * (1000 - 16 - 2 - 1)
ENTRY_BYTES, PAGE_BYTES = 1000, 8192


def position(entries):
    """Return where the queue's head is after so many notifications."""
    full_pages, on_last_page = divmod(entries - 1, PAGE_BYTES // ENTRY_BYTES)
    return full_pages * PAGE_BYTES + (on_last_page + 1) * ENTRY_BYTES


def record(prefix):
    with server(prefix, max_connections=SLOTS, superuser_reserved_connections=0) as target, Stage(target) as stage:
        notifier = stage.session("notifier")
        [addresses] = allocations(notifier, target.postmaster, ["async queue control"])

        def memory():
            with Path(f"/proc/{target.postmaster}/mem").open("rb", buffering=0) as file:
                file.seek(addresses.start)
                return file.read(len(addresses)).hex()

        empty, sent, stopped_at = memory(), 0, {}
        for more in (11, 19, 5):
            listener = stage.session("listener", "LISTEN c")
            for _ in range(more):
                notifier.execute(f"NOTIFY c, '{PAYLOAD}'")
            sent += more
            assert len(list(listener.notifies(timeout=60, stop_after=more))) == more
            listener.execute("BEGIN")  # From here on it does not read the queue.
            stopped_at[listener.info.backend_pid] = position(sent)
        version = notifier.info.parameter_status("server_version").split()[0]
        return {
            "version": version,
            "major": int(re.match(r"\d+", version)[0]),
            "head": position(sent),
            "behind": {pid: position(sent) - place for pid, place in stopped_at.items()},
            "empty": empty,
            "memory": memory(),
        }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("installs", nargs="+", metavar="NAME=PREFIX", help="such as 15=/usr/lib/postgresql/15")
    FOLDER.mkdir(exist_ok=True)
    for install in parser.parse_args().installs:
        name, _, prefix = install.partition("=")
        (FOLDER / f"{name}.json").write_text(json.dumps(record(prefix), indent=2) + "\n")


if __name__ == "__main__":
    main()
