"""End the processes that a child leaves behind, where there is no cgroup to hold them."""

import contextlib
from collections.abc import Iterator

import psutil

from pgdrill.system import janitor
from pgdrill.system.kernel import set_subreaper
from pgdrill.system.process import spawned_pids


@contextlib.contextmanager
def killing_orphans() -> Iterator[None]:
    """Within the block, orphans become this process's children and not init's. Afterwards they are killed."""
    janitor.start()
    known = set(psutil.Process().children())
    was_subreaper = set_subreaper(True)
    try:
        yield
    finally:
        while orphans := _new_children(known):  # Killing an orphan makes orphans of its children.
            known.update(orphans)
            for orphan in orphans:
                with contextlib.suppress(psutil.Error):
                    orphan.kill()
                    orphan.wait(10)
        set_subreaper(was_subreaper)


def _new_children(known: set[psutil.Process]) -> list[psutil.Process]:
    return [child for child in psutil.Process().children() if child not in known and child.pid not in spawned_pids]
