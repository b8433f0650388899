"""A full CPU profile of a server that has no cgroup to itself, such as one that pg_ctl started from a shell."""

from pgdrill.collect.attach.sample_filter import keep_only_family
from pgdrill.collect.collectors.cpu_profile import CpuProfiler
from pgdrill.collect.collectors.perf_mappings import describe_processes
from pgdrill.collect.collectors.tracer import postmaster_of, require_bpf
from pgdrill.errors import Unavailable


class GuestProfiler(CpuProfiler):
    def _follow_pids(self) -> None:
        """One clock for each CPU, as with a cgroup. It stays off until the filter is in place."""
        try:
            require_bpf("filtering samples")
            self._start(["--all-cpus", "--event=dummy", "--event=cpu-clock", "--synth=no", "--delay=-1"])
            keep_only_family(self._perf.pid, postmaster_of(self.target))
        except Unavailable:
            self.resources.close()
            super()._follow_pids()
        else:
            with self._perf.output.open("ab", buffering=0) as stream:
                stream.write(describe_processes(self.target.pids()))
            self._by_cgroup = True  # so that the window's start turns the clocks on
