"""Detach a tracer's probes all at once.

A probe stays attached while any descriptor refers to it, and closing the last one waits for the kernel for about a
tenth of a second. bpftrace closes its descriptors one after another. If pgdrill holds copies, bpftrace exits at once,
and the copies can be closed side by side.
"""

import contextlib
import os
import threading

from pgdrill.system.kernel import duplicate_descriptors

_PROBE_KINDS = ("anon_inode:[perf_event]", "anon_inode:bpf_link")


class HeldProbes:
    def __init__(self) -> None:
        self._descriptors: list[int] = []
        self._closing: list[threading.Thread] = []

    def take_over(self, tracer_pid: int) -> None:
        """Copy the tracer's descriptors. If the kernel refuses, the tracer detaches its probes itself."""
        with contextlib.suppress(OSError):
            for descriptor in duplicate_descriptors(tracer_pid, _PROBE_KINDS):
                self._descriptors.append(descriptor)

    def release(self) -> None:
        """Begin to close the copies."""
        while self._descriptors:
            self._closing.append(threading.Thread(target=os.close, args=[self._descriptors.pop()]))
            self._closing[-1].start()

    def close(self) -> None:
        """Return when all the copies are closed."""
        self.release()
        for thread in self._closing:
            thread.join()
