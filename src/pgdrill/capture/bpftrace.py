"""Run one of probes/*.bt as a recorder."""

import contextlib
import functools
import os
import platform
import re
import signal
from pathlib import Path
from typing import ClassVar

from pgdrill.capture.held_probes import HeldProbes
from pgdrill.capture.prerequisites import find_tool, postmaster_of, require_bpf, version_in, with_tracefs
from pgdrill.capture.probe_output import Maps, check_maps, read_maps
from pgdrill.capture.recorder import ClosedWindow, Recorded, Recorder
from pgdrill.capture.tracer import Died, NotAttached, Tracer
from pgdrill.errors import Unavailable
from pgdrill.system.paths import PROBES
from pgdrill.system.process import run

_MAX_KEYS_VARIABLES = ("BPFTRACE_MAP_KEYS_MAX", "BPFTRACE_MAX_MAP_KEYS")  # before and from bpftrace 0.20
_ATTACH_POINT = re.compile(r"^(?:BEGIN|END|(?:tracepoint|uprobe|uretprobe|interval|profile):)", re.MULTILINE)
_FUNCTION = re.compile(r"^u(?:ret)?probe:[^:]+:(\w+)", re.MULTILINE)


class ProbeRecorder(Recorder):
    """The probe's parameters are the postmaster's pid, its binary, and pgdrill's pid, which opens and closes the gate.

    The probe has one attach point a line. It prints a line from an interval probe once it is ready, because bpftrace's
    own message comes before the probes are attached. Its END block comes last, and only clears maps.
    """

    probe: str | Path  # a file in probes/, or a whole path
    totals: ClassVar[dict[str, str]] = {}  # for a map, the scalar that its values must add up to
    max_keys: ClassVar[int] = 65536
    keys_per_process: ClassVar[int] = 32  # in its largest map; the kernel allocates every key up front, for each CPU
    new_backends: ClassVar[int] = 4096  # that may come within a window, and leave keys behind
    environment: ClassVar[dict[str, str]] = {}

    def interpret(self, maps: Maps, window: ClosedWindow) -> Recorded:
        """Return the readings, and any warnings."""
        raise NotImplementedError

    def more_parameters(self) -> list[str]:
        """Return the probe's parameters from $4 on."""
        return []

    def _adapt_source(self, source: str) -> str:
        """Before 0.16 a stripped bpftrace, such as Ubuntu 22.04's, cannot run an END block, so leave that out."""
        return source.partition("\nEND\n")[0] if _version(find_tool("bpftrace", "bpftrace")) < (0, 16) else source

    def launch(self) -> None:
        postmaster = postmaster_of(self.target)
        require_bpf("bpftrace")
        program = self._path = PROBES / self.probe
        original = self._path.read_text(encoding="utf-8")
        self._source = self._adapt_source(original)
        if "\nuretprobe:" in self._source:
            refuse_unsafe_uretprobes(postmaster, platform.machine(), platform.release())
        self._tracer = Tracer(f"bpftrace ({self._path.name})", self.resources)
        self._held_probes = self.resources.enter_context(contextlib.closing(HeldProbes()))
        if self._source != original:
            program = self._tracer.output.with_name(program.name)
            program.write_text(self._source, encoding="utf-8")
        argv = [find_tool("bpftrace", "bpftrace"), "-f", "json", "-B", "line", str(program), str(postmaster)]
        argv.append(f"/proc/{postmaster}/exe")  # the running file, even in a container or after an upgrade replaced it
        if "$3" in self._source:
            argv.append(str(os.getpid()))
        self._keys = min(self.max_keys, self.keys_per_process * (len(self.target.pids()) + self.new_backends))
        environment = dict.fromkeys(_MAX_KEYS_VARIABLES, str(self._keys)) | self.environment
        self._tracer.start(with_tracefs([*argv, *self.more_parameters()]), environment)

    def wait_ready(self) -> None:
        try:
            self._tracer.wait_ready(lambda: '"printf"' in self._output())
            self._check_attached(read_maps(self._output()).attached)
        except Unavailable as error:
            raise NotAttached(str(error)) from error

    def check(self) -> None:
        self._tracer.raise_if_failed()

    def take_over_probes(self) -> None:
        self._held_probes.take_over(self._tracer.pid)

    def stop(self) -> None:
        self._tracer.interrupt()

    def release_probes(self) -> None:
        self._wait_for_exit()
        self._held_probes.release()

    def wait_stopped(self) -> None:
        self._wait_for_exit()
        self._held_probes.close()

    def _wait_for_exit(self) -> None:
        # bpftrace 0.17 overlooks a signal that comes between two polls. A second SIGINT would cut its output short.
        self._tracer.wait(reminder=signal.SIGTERM)

    def read(self, window: ClosedWindow) -> Recorded:
        output = self._output()
        window.save_raw(f"{self._path.stem}.jsonl", output)
        maps = read_maps(output)
        if maps.unreadable_lines:
            raise Died(f"{self._tracer.name} wrote results that are cut short; is the disk full?")
        if maps.scalar("@gate") != 2:
            raise Unavailable(f"{self._tracer.name} did not see the window open and close, so it counted nothing sure")
        if problems := check_maps(maps, self._path.name, self._keys, self.totals):
            yield from problems
            raise Unavailable(f"its counts would be too low. {problems[0].text}")
        yield from self.interpret(maps, window)

    def _output(self) -> str:
        return self._tracer.output.read_text(encoding="utf-8", errors="replace")

    def _check_attached(self, attached: int | None) -> None:
        """bpftrace silently drops a uprobe on a missing function, and its counts would read as zero."""
        expected = len(_ATTACH_POINT.findall(self._source))
        if attached is not None and attached < expected:
            functions = ", ".join(dict.fromkeys(_FUNCTION.findall(self._source)))
            raise Unavailable(
                f"{self._tracer.name} attached {attached} of {expected} probes; use a server that exports {functions}"
            )


@functools.cache
def _version(program: str) -> tuple[int, ...]:
    return version_in(run([program, "--version"], check=False).stdout) or (1,)


def refuse_unsafe_uretprobes(pid: int, machine: str, release: str) -> None:
    """On x86-64, Linux 6.11 made a uretprobe return by a syscall. For a while seccomp could refuse it, fatally."""
    version = version_in(release)
    if machine == "x86_64" and ((6, 11) <= version < (6, 12, 14) or (6, 13) <= version < (6, 13, 3)):
        try:
            has_seccomp = b"Seccomp:\t2" in Path(f"/proc/{pid}/status").read_bytes()
        except OSError:
            raise Unavailable("the server has stopped") from None
        if has_seccomp:
            raise Unavailable(
                f"on Linux {release} a uretprobe can crash a server that runs under seccomp, as this one does; "
                "use Linux 6.12.14, 6.13.3 or later"
            )
