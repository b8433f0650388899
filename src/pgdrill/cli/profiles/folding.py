"""What `fold` does, apart from its options."""

import gc
import sys
from pathlib import Path

from pgdrill.cli.profiles.choice import Choice
from pgdrill.cli.profiles.inputs import load_one, warn_of_stacks
from pgdrill.cli.profiles.output import deliver, refuse_overwriting
from pgdrill.profiles.profile import KERNEL
from pgdrill.profiles.readers.folded import write_folded
from pgdrill.system.text import printable_lines


def print_folded(source: str, choice: Choice, mark_kernel: bool = False, out: Path | None = None) -> None:
    gc.disable()  # reading makes a great many tuples, and no cycles
    refuse_overwriting(out, source)
    profile = load_one(source, choice)
    warn_of_stacks(profile)
    folded = write_folded(profile.stacks, drop=KERNEL if profile.kernel_inferred and not mark_kernel else "")
    if out.is_char_device() if out else sys.stdout.isatty():
        folded = printable_lines(folded.decode(errors="surrogateescape")).encode()
    deliver(folded, out)
