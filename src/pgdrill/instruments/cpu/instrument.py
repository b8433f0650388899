"""What the registry knows of this instrument."""

from pgdrill.capture.window import Window
from pgdrill.instruments.base import Instrument, Pass
from pgdrill.instruments.cpu.on_cpu import CpuProfiler
from pgdrill.instruments.cpu.readings import CpuProfile, OffCpuProfile, UnderLockProfile
from pgdrill.instruments.cpu.summary import PROFILE, damaged_profiles, profile_warnings

# The profiles off the CPU and under the commit lock are taken in the waits pass.
_PASS = Pass("profile", (Window("profile", (CpuProfiler,)),), tools=("perf", "addr2line", "flamegraph.pl"))
_READINGS = (CpuProfile, OffCpuProfile, UnderLockProfile)
INSTRUMENT = Instrument(_READINGS, passes=(_PASS,), parts=(PROFILE,), warnings=profile_warnings, gaps=damaged_profiles)
