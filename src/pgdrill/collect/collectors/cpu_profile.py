"""Where the server's CPU time goes: perf, with DWARF stacks."""

import os
import shutil
import signal
from collections.abc import Callable

from pgdrill.collect.collectors.base import Collector, Recording
from pgdrill.collect.collectors.folding import save_folded
from pgdrill.collect.collectors.perf_mappings import describe_processes
from pgdrill.collect.collectors.prerequisites import find_tool, postmaster_of, require_bpf, root_of
from pgdrill.collect.collectors.sample_filter import keep_only_family
from pgdrill.collect.collectors.tracer import Died, Tracer, readable
from pgdrill.errors import PgdrillError, Unavailable
from pgdrill.runs.files import hand_over, make_folder
from pgdrill.runs.schema import CpuProfile
from pgdrill.stacks.perf_data import read_by_pid
from pgdrill.system import process
from pgdrill.system.scratch import cgroup_mount

_STACK_BYTES = 16384  # async.c keeps a whole 8 kB page on the stack, so perf's default would stop short of main
_MAX_SAMPLES = 24_000  # 400 MB of perf.data, were every CPU busy throughout
_ANSWER_SECONDS = 60
_EVERY_CPU = ["--all-cpus", "--event=dummy", "--event=cpu-clock", "--synth=no", "--delay=-1"]


def frequency(seconds: float, cpus: int, highest: int) -> int:
    """Samples a second: fewer for long windows and big hosts. Odd, to keep out of step with timers."""
    return min(highest, int(_MAX_SAMPLES / (max(seconds, 0.1) * cpus)) | 1)


class CpuProfiler(Collector):
    tags = ("cpu-profile",)

    def __init__(self, recording: Recording, max_frequency: int = 997) -> None:
        super().__init__(recording)
        self._frequency = frequency(recording.seconds, os.cpu_count() or 1, max_frequency)

    def wait_ready(self) -> None:
        self._root = root_of(postmaster_of(self.target))
        self._program = find_tool("perf", "linux-perf (Debian), linux-tools-generic (Ubuntu) or perf")
        self._by_cpu = any(map(self._follow_cpus, (self._start_on_cgroup, self._start_filtered)))
        if not self._by_cpu:
            self._follow_pids()

    def begin(self) -> None:
        self._cpu_before = self.target.cpu_seconds()  # slow on a large server, so not while perf samples
        if self._by_cpu:
            self._command("enable")

    def check(self) -> None:
        self._perf.check()

    def end(self) -> None:
        self._command("disable")
        self._cpu_after = self.target.cpu_seconds()

    def stop(self) -> None:
        self._perf.interrupt()

    def read(self) -> None:
        self._perf.wait(good=(0, -signal.SIGINT))
        self.recording.save_raw("perf.txt", self._perf.messages())
        data = read_by_pid(self._perf.output, self._root)
        stacks = [(pid, stack, weight) for pid, counts in data.stacks.items() for stack, weight in counts.items()]
        before, after = self._cpu_before, self._cpu_after
        self.recording.capture.readings.append(
            CpuProfile(
                path=save_folded(self.recording, "cpu", stacks),
                samples=data.samples,
                lost_samples=data.lost_samples,
                sampled_seconds=sum(weight for _, _, weight in stacks) / 1e9,
                cpu_seconds=None if before is None or after is None else after - before,
            )
        )
        if data.lost_samples:
            self.recording.warn(
                "lost-samples",
                f"perf lost {data.lost_samples:,} of {data.samples + data.lost_samples:,} samples, so the profile "
                "may be skewed. Point TMPDIR at a faster disk, or record on a quieter host.",
            )
        if self.recording.keep_perf_data:
            self._keep()

    def _follow_cpus(self, start: Callable[[], None]) -> bool:
        """One clock for each CPU, off until the window opens. Forks and short turns cost it nothing."""
        try:
            start()
        except Unavailable:
            self.resources.close()
            return False
        with self._perf.output.open("ab", buffering=0) as stream:
            stream.write(describe_processes(self.target.pids()))
        return True

    def _start_on_cgroup(self) -> None:
        """This fails with perf before 5.16, and where its controller is bound to cgroup v1."""
        if not (self.target.cgroup and (mount := cgroup_mount())):
            raise Unavailable("the server has no cgroup to itself")
        name = self.target.cgroup.relative_to(mount)
        self._start([*_EVERY_CPU, f"--cgroup={name},{name}"])

    def _start_filtered(self) -> None:
        if self.recording.keep_perf_data:
            raise Unavailable("perf.data would name the other programs that start meanwhile")
        require_bpf("filtering samples")
        self._start(_EVERY_CPU)
        keep_only_family(self._perf.pid, postmaster_of(self.target))

    def _follow_pids(self) -> None:
        """One clock for each process. It misses part of every short turn on a CPU, which coverage then shows."""
        for retries in (2, 1, 0):
            pids = self.target.pids()
            if not pids:
                raise Unavailable("the server has stopped")
            try:
                self._start(["--event=cpu-clock", f"--pid={','.join(map(str, pids))}"])
                break
            except Unavailable:
                if not retries or set(pids) <= set(self.target.pids()):  # perf fails if one has exited meanwhile
                    raise

    def _start(self, scope: list[str]) -> None:
        self._perf = Tracer("perf record", self.resources)
        commands, self._commands = os.pipe()
        self._answers, answers = os.pipe()
        for descriptor in (commands, self._commands, self._answers, answers):
            self.resources.callback(os.close, descriptor)
        # Four seconds of samples for each CPU: among hundreds of runnable backends, perf waits long for its turn.
        pages = 1 << (self._frequency * _STACK_BYTES * 4 // os.sysconf("SC_PAGESIZE") | 127).bit_length()
        argv = [self._program, "record", *scope, f"--freq={self._frequency}", f"--call-graph=dwarf,{_STACK_BYTES}"]
        argv += [f"--mmap-pages={pages}", "--no-buildid-cache", "--no-buildid", "--no-bpf-event", "--output=-"]
        self._perf.start([*argv, f"--control=fd:{commands},{answers}"], pass_fds=(commands, answers))
        os.write(self._commands, b"ping\n")
        self._perf.wait_ready(self._answered)

    def _answered(self) -> bool:
        return readable(self._answers, 0.01) and bool(os.read(self._answers, 64))

    def _command(self, word: str) -> None:
        os.write(self._commands, f"{word}\n".encode())
        answered = process.wait_until(lambda: self._answered() or not self._perf.running, _ANSWER_SECONDS, 0)
        self._perf.check()
        if not answered:
            raise Died(f"perf record did not answer within {_ANSWER_SECONDS} s")

    def _keep(self) -> None:
        """It holds stack memory, so only its owner may read it."""
        kept = self.recording.writer.run.path / "raw" / f"{self.recording.name}.perf.data"
        try:
            make_folder(kept.parent)
            self._perf.output.chmod(0o600)
            kept.unlink(missing_ok=True)
            shutil.move(self._perf.output, kept)
            hand_over(kept)
        except OSError as error:
            raise PgdrillError(f"cannot write {kept}: {error.strerror}") from error
