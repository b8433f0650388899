"""Where the server's CPU time goes: perf, with DWARF stacks."""

import contextlib
import fcntl
import os
import shutil
import signal
from collections.abc import Callable

from pgdrill.capture.prerequisites import find_tool, postmaster_of, require_bpf
from pgdrill.capture.recorder import ClosedWindow, Recorded, Recorder, Setup
from pgdrill.capture.tracer import Died, Tracer
from pgdrill.errors import PgdrillError, Unavailable
from pgdrill.instruments.cpu.perf_mappings import describe_processes
from pgdrill.instruments.cpu.readings import CpuProfile
from pgdrill.instruments.cpu.sample_filter import keep_only_family
from pgdrill.instruments.cpu.sample_rate import LIVE_FREQUENCY
from pgdrill.profiles.readers.perf_data import read_by_pid
from pgdrill.runs.files import give_to_sudo_caller, make_folder
from pgdrill.runs.schema import Notice
from pgdrill.system import process
from pgdrill.system.cgroups import cgroup_mount
from pgdrill.system.paths import root_of

# async.c keeps a whole 8 kB page on the stack, so perf's default would stop short of main. A smaller copy would need
# frame pointers for the rest, and perf records either those or a copy. Unwinding takes only about 50 us a sample.
_STACK_BYTES = 16384
_MAX_MEMORY = 256 << 20  # bytes of perf's buffers, for all CPUs together
_ANSWER_SECONDS = 60
_PERF_EVENT_IOC = {"enable": 0x2400, "disable": 0x2401}
_EVERY_CPU = ["--all-cpus", "--event=dummy", "--event=cpu-clock", "--synth=no", "--delay=-1"]


def buffer_bytes(samples_a_second: int, seconds: float, cpus: int, max_memory: int) -> int:
    """Return the size of each CPU's buffer, which the kernel pins in memory and which must be a power of two.

    It holds up to four seconds of samples, because among hundreds of runnable backends perf waits long for its turn.
    """
    held_seconds = min(4, max(0.75, 2 * seconds))
    needed = 1 << max(int(samples_a_second * _STACK_BYTES * held_seconds), 16 * _STACK_BYTES).bit_length()
    return min(needed, 1 << ((max_memory // cpus).bit_length() - 1))


class CpuProfiler(Recorder):
    tags: tuple[str, ...] = ("cpu-profile",)
    pausable = True
    more_arguments: tuple[str, ...] = ()  # for `perf record`

    def __init__(self, setup: Setup, max_memory: int = _MAX_MEMORY) -> None:
        super().__init__(setup)
        self._frequency = setup.sample_frequency or LIVE_FREQUENCY
        self._buffer_bytes = buffer_bytes(self._frequency, setup.seconds, os.cpu_count() or 1, max_memory)
        self._events: list[int] = []
        self._cpu_seconds: float | None = 0

    def launch(self) -> None:
        self._root = root_of(postmaster_of(self.target))
        self._program = find_tool("perf", "linux-perf (Debian), linux-tools-generic (Ubuntu) or perf")
        self._can_filter = False
        if not self.setup.keep_perf_data:  # perf.data would name the other programs that start meanwhile
            with contextlib.suppress(Unavailable):
                require_bpf("filtering samples")
                self._spawn(_EVERY_CPU)
                self._can_filter = True

    def wait_ready(self) -> None:
        if self._can_filter and self._try_all_cpus(self._filter_samples):
            return
        if not self._try_all_cpus(self._start_on_cgroup):
            self._start_on_pids()

    def begin(self) -> None:
        self._cpu_before = self.target.cpu_seconds()  # slow on a large server, so not while perf samples
        self._send("enable")

    def check(self) -> None:
        self._perf.raise_if_failed()

    def end(self) -> None:
        self._send("disable")
        before, after, so_far = self._cpu_before, self.target.cpu_seconds(), self._cpu_seconds
        self._cpu_seconds = None if before is None or after is None or so_far is None else so_far + after - before

    def stop(self) -> None:
        self._perf.interrupt()

    def wait_stopped(self) -> None:
        self._perf.wait(ok_statuses=(0, -signal.SIGINT))

    def read(self, window: ClosedWindow) -> Recorded:
        window.save_raw("perf.txt", self._perf.messages())
        data = read_by_pid(self._perf.output, self._root)
        stacks = [(pid, stack, weight) for pid, counts in data.stacks.items() for stack, weight in counts.items()]
        lines = [(pid, stack, weight) for pid, counts in data.with_lines.items() for stack, weight in counts.items()]
        yield CpuProfile(
            path=window.save_stacks("cpu", stacks),
            samples=data.samples,
            lost_samples=data.lost_samples,
            sampled_seconds=sum(weight for _, _, weight in stacks) / 1e9,
            cpu_seconds=self._cpu_seconds,
            lines=window.save_stacks("lines", lines) if data.with_lines != data.stacks else None,
        )
        yield from self._warn_of_lost_samples(data.lost_samples, data.samples)
        if self.setup.keep_perf_data:
            self._keep_perf_data(window)

    def _warn_of_lost_samples(self, lost: int, recorded: int) -> Recorded:
        if lost:
            yield Notice(
                "lost-samples",
                f"perf lost {lost:,} of {recorded + lost:,} samples, so the profile "
                "may be skewed. Point TMPDIR at a faster disk, or record on a quieter host.",
            )

    def _try_all_cpus(self, start: Callable[[], None]) -> bool:
        """Try for a clock on each CPU, which is off until the window opens and misses no fork or short time slice."""
        try:
            start()
        except Unavailable:
            self.resources.close()
            return False
        with self._perf.output.open("ab", buffering=0) as stream:
            stream.write(describe_processes(self.target.pids()))
        return True

    def _start_on_cgroup(self) -> None:
        """The kernel then sets the clock at each switch between the server and a client, which is slow on a VM.

        This fails with perf before 5.16, and where its controller is bound to cgroup v1.
        """
        if not (self.target.cgroup and (mount := cgroup_mount())):
            raise Unavailable("the server has no cgroup to itself")
        name = self.target.cgroup.relative_to(mount)
        self._start([*_EVERY_CPU, f"--cgroup={name},{name}"])

    def _filter_samples(self) -> None:
        self._perf.wait_ready(self._answered)
        self._events = keep_only_family(self._perf.pid, postmaster_of(self.target), self.resources)

    def _start_on_pids(self) -> None:
        """Sample with a clock for each process. That misses part of every short time slice, as coverage then shows."""
        for retries in (2, 1, 0):
            if not (pids := self.target.pids()):
                raise Unavailable("the server has stopped")
            try:
                self._start(["--event=cpu-clock", f"--pid={','.join(map(str, pids))}"])
                break
            except Unavailable:
                if not retries or set(pids) <= set(self.target.pids()):  # perf fails if one has exited meanwhile
                    raise
        self._send("disable")

    def _start(self, scope: list[str]) -> None:
        self._spawn(scope)
        self._perf.wait_ready(self._answered)

    def _spawn(self, scope: list[str]) -> None:
        self._perf = Tracer("perf record", self.resources)
        commands, self._commands = os.pipe()
        self._answers, answers = os.pipe()
        for descriptor in (commands, self._commands, self._answers, answers):
            self.resources.callback(os.close, descriptor)
        pages = self._buffer_bytes // os.sysconf("SC_PAGESIZE")
        argv = [self._program, "record", *scope, f"--freq={self._frequency}", f"--call-graph=dwarf,{_STACK_BYTES}"]
        argv += [f"--mmap-pages={pages}", "--no-buildid-cache", "--no-buildid", "--no-bpf-event", "--output=-"]
        argv += self.more_arguments
        self._perf.start([*argv, f"--control=fd:{commands},{answers}"], pass_fds=(commands, answers))
        os.write(self._commands, b"ping\n")

    def _answered(self) -> bool:
        return process.readable(self._answers, 0.01) and bool(os.read(self._answers, 64))

    def _send(self, command: str) -> None:
        """Enable or disable the events, directly if possible, since on a busy host perf is slow to get a CPU."""
        if self._events:
            for event in self._events:
                fcntl.ioctl(event, _PERF_EVENT_IOC[command])
            return
        os.write(self._commands, f"{command}\n".encode())
        answered = process.wait_until(lambda: self._answered() or not self._perf.running, _ANSWER_SECONDS, 0)
        self._perf.raise_if_failed()
        if not answered:
            raise Died(f"perf record did not answer within {_ANSWER_SECONDS} s")

    def _keep_perf_data(self, window: ClosedWindow) -> None:
        """The file holds stack memory, so only its owner may read it."""
        kept = window.run.path / "raw" / f"{window.name}.perf.data"
        try:
            make_folder(kept.parent)
            self._perf.output.chmod(0o600)
            kept.unlink(missing_ok=True)
            shutil.move(self._perf.output, kept)
            give_to_sudo_caller(kept)
        except OSError as error:
            raise PgdrillError(f"cannot write {kept}: {error.strerror}") from error
