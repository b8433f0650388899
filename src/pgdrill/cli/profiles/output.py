"""What the profile verbs write. A bare `fold FILE` imports this, so it must load nothing slow, such as Typer."""

import itertools
import sys
from pathlib import Path

from pgdrill.errors import UsageError
from pgdrill.postgres.stacks.faults import find_faults
from pgdrill.profiles.profile import KERNEL, Profile
from pgdrill.profiles.readers.folded import write_folded
from pgdrill.system.progress import warn
from pgdrill.system.text import printable_lines


def refuse_overwriting(out: Path | None, source: str) -> None:
    if out and out.exists() and source != "-" and Path(source).exists() and out.samefile(source):
        raise UsageError(f"{out} is the input, and would be overwritten")


def write_output(content: bytes, out: Path | None) -> None:
    if out is None:
        sys.stdout.buffer.write(content)
        sys.stdout.buffer.flush()
    elif out.is_symlink() or (out.exists() and not out.is_file()):  # such as /dev/stdout, which must not be replaced
        out.write_bytes(content)
    else:
        from pgdrill.runs.files import write_file

        write_file(out, content)


def print_folded(profile: Profile, mark_kernel: bool = False, out: Path | None = None) -> None:
    warn_of_problems(profile)
    folded = write_folded(profile.stacks, drop=_suffix_to_drop(profile, mark_kernel))
    may_be_terminal = out.is_char_device() if out else sys.stdout.isatty()
    if may_be_terminal:
        folded = printable_lines(folded.decode(errors="surrogateescape")).encode()
    write_output(folded, out)


def print_pprof(profile: Profile, mark_kernel: bool, out: Path | None) -> None:
    from pgdrill.profiles.pprof.writer import write_pprof

    warn_of_problems(profile)
    write_output(write_pprof(profile, drop=_suffix_to_drop(profile, mark_kernel)), out)


def _suffix_to_drop(profile: Profile, mark_kernel: bool) -> str:
    return KERNEL if profile.kernel_inferred and not mark_kernel else ""


def warn_of_problems(*profiles: Profile) -> None:
    for profile in profiles:
        has_lines = any(frame.startswith("@") for stack in itertools.islice(profile.stacks, 100) for frame in stack)
        faults = [] if has_lines else [fault.text for fault in find_faults(profile)]
        for text in [*profile.problems, *faults]:
            warn(f"{profile.name}: {text}")
