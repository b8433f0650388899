"""Syscall names by number."""

import system_calls  # type: ignore[import-untyped]

_ARCHITECTURES = {"aarch64": "arm64", "ppc64le": "powerpc64"}  # where the package's name differs from uname's

# The package leaves out the numbers that Linux reserves for calls that it does not implement.
_UNIMPLEMENTED = {
    "x86_64": {134: "uselib", 156: "_sysctl", 174: "create_module", 177: "get_kernel_syms", 178: "query_module"}
    | dict(enumerate(["nfsservctl", "getpmsg", "putpmsg", "afs_syscall", "tuxcall", "security"], 180))
    | {236: "vserver"},
    "aarch64": {42: "nfsservctl"},
}


def syscall_names(machine: str) -> dict[int, str]:
    """Return the names on the architecture that `uname -m` calls `machine`, or none if it is unknown."""
    try:
        numbers = system_calls.syscalls().load_arch_table(_ARCHITECTURES.get(machine, machine))
    except system_calls.NoSuchArchitecture:
        return {}
    return _UNIMPLEMENTED.get(machine, {}) | {number: name for name, number in numbers.items()}
