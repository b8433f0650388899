"""End the processes that a child leaves behind, where there is no cgroup to hold them."""

import contextlib
from collections.abc import Iterator

import psutil

from pgdrill.system import janitor
from pgdrill.system.kernel import set_subreaper
from pgdrill.system.process import spawned


@contextlib.contextmanager
def ending_orphans() -> Iterator[None]:
    """Within the block, orphans become this process's children and not init's. Afterwards they are killed."""
    janitor.start()
    known = set(psutil.Process().children())
    was_subreaper = set_subreaper(True)
    try:
        yield
    finally:
        # The children of an orphan that is killed are orphans in their turn.
        while orphans := [
            child for child in psutil.Process().children() if not (child in known or child.pid in spawned)
        ]:
            known.update(orphans)
            for orphan in orphans:
                with contextlib.suppress(psutil.Error):
                    orphan.kill()
                    orphan.wait(10)
        set_subreaper(was_subreaper)
