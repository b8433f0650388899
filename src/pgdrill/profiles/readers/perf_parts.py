"""Read a large file of `perf script` text in parts, one for each CPU."""

import itertools
import os
import signal
import threading
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from pgdrill.profiles.frames import Frame
from pgdrill.profiles.profile import BadProfile, Profile, check_size
from pgdrill.profiles.readers.perf_text import PerfScript
from pgdrill.profiles.readers.text_input import whole_lines
from pgdrill.system.compressed import CHUNK_BYTES
from pgdrill.system.kernel import die_with_parent

MIN_PART_BYTES = 32 << 20
_MAX_PARTS = 4


def read_in_parts(descriptor: int, event: str | None) -> Profile | None:
    """Return the profile, or None if a part has a problem or differs from the others: then read the file whole."""
    size = os.fstat(descriptor).st_size
    count = min(len(os.sched_getaffinity(0)), size // MIN_PART_BYTES, _MAX_PARTS)
    if count < 2 or threading.active_count() > 1:  # a fork is unsafe beside threads
        return None
    guesses = [size * number // count for number in range(1, count)]
    gaps = [os.pread(descriptor, CHUNK_BYTES, offset).find(b"\n\n") for offset in guesses]
    if -1 in gaps:
        return None
    starts = [offset + gap + 2 for offset, gap in zip(guesses, gaps, strict=True)]
    first, *rest = itertools.pairwise([0, *starts, size])

    from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
    from multiprocessing import get_context

    read = partial(_read_part, descriptor, event)
    try:
        with ProcessPoolExecutor(len(rest), get_context("fork"), _init_worker) as pool:
            other_parts = pool.map(read, rest)
            parts = [read(first), *other_parts]
    except (BrokenExecutor, OSError):
        return None
    clean = [part for part in parts if part]
    if len(clean) < count or len({(name, profile.unit, profile.labelled) for name, profile in clean}) > 1:
        return None
    whole, *others = (profile for _, profile in clean)
    for profile in others:
        for stack, weight in profile.stacks.items():
            whole.stacks[stack] = whole.stacks.get(stack, 0) + weight
    check_size(len(whole.stacks))
    return replace(whole, samples=sum(profile.samples or 0 for _, profile in clean))


def _init_worker() -> None:
    for stop in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(stop, signal.SIG_DFL)
    die_with_parent(signal.SIGKILL)


def _read_part(descriptor: int, event: str | None, span: tuple[int, int]) -> tuple[str, Profile] | None:
    def chunks() -> Iterator[bytes]:
        for offset in range(*span, CHUNK_BYTES):
            yield os.pread(descriptor, min(CHUNK_BYTES, span[1] - offset), offset)

    script = PerfScript(Frame.name)
    try:
        script.read(whole_lines(chunks()))
        profile = script.profile(event, lambda chain: chain)
    except BadProfile:
        return None
    return None if profile.problems else (script.select(event)[0], profile)
