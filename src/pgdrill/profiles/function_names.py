"""Function names as a reader of the source knows them, without libc's aliases and the compiler's suffixes."""

import functools
import itertools
import re
from dataclasses import replace

from pgdrill.profiles.profile import KERNEL, Profile, Stack, map_stacks

_SUFFIXES = re.compile(r"(?:\.(?:isra|constprop|part|cold|lto_priv|localalias|llvm)(?:\.\d+)?| \[clone [.\w]+\])+$")
_VERSION = re.compile(r"@@?[A-Z][\w.]*$")
_LIBC_ALIAS = re.compile(
    r"_+(?:libc_|new_)?(accept4?|calloc|clock_gettime|clock_nanosleep|close|connect|epoll_p?wait|fdatasync|fork|free"
    r"|fsync|getpid|getrusage|gettimeofday|kill|lseek(?:64)?|malloc|mmap(?:64)?|munmap|nanosleep|open(?:64)?|poll"
    r"|p?read(?:64)?|p?write(?:64)?|realloc|recv|select|sem_post|sem_wait|send|setitimer|sigaction|sigprocmask)"
)


@functools.lru_cache(maxsize=1 << 16)
def tidy_name(frame: str) -> str:
    """Turn `__GI___kill` into `kill`, and `parse.isra.0` into `parse`."""
    kernel = frame.endswith(KERNEL)
    name = _SUFFIXES.sub("", _VERSION.sub("", frame.removesuffix(KERNEL))) if len(frame) < 1000 else ""
    if not name:
        return frame
    if kernel:
        return name + KERNEL
    name = name.removeprefix("__GI_") or name
    alias = _LIBC_ALIAS.fullmatch(name)
    return alias[1] if alias else name


def tidy(profile: Profile) -> Profile:
    if all(tidy_name(name) == name for name in set(itertools.chain.from_iterable(profile.stacks))):
        return profile
    return replace(profile, stacks=map_stacks(profile.stacks, _tidy_stack))


def _tidy_stack(stack: Stack) -> Stack:
    names = tuple(map(tidy_name, stack))
    if len(set(names)) == len(names):
        return names
    # `f` above `f.part.0` is one call of f, split by the compiler. `f` above `f` is recursion.
    return tuple(name for i, name in enumerate(names) if not (i and name == names[i - 1] and stack[i] != stack[i - 1]))
