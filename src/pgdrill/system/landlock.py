"""Run a command under Landlock, as far as the kernel supports it.

The command can write only in the given folders, use only the given TCP ports, and signal only its own descendants.

usage: python landlock.py '{"folders": [...], "bind_port": null, "connect_port": null}' COMMAND...

It runs as a script with `-I -S`, so it imports only the standard library.
"""

import ctypes
import json
import os
import signal
import struct
import sys

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_ASK_VERSION = 1
_PATH_RULE, _PORT_RULE = 1, 2
_PR_SET_NO_NEW_PRIVS = 38
_WRITE_FILE, _REMOVE_AND_MAKE, _MOVE, _TRUNCATE = 1 << 1, 0x1FF0, 1 << 13, 1 << 14
_BIND, _CONNECT = 1, 2
_ABSTRACT_SOCKETS, _SIGNALS = 1, 2


def _confine(folders: list[str], bind_port: int | None, connect_port: int | None) -> None:
    libc = ctypes.CDLL(None, use_errno=True)

    def syscall(*arguments: int | bytes) -> int:
        result: int = libc.syscall(*(ctypes.c_long(value) if isinstance(value, int) else value for value in arguments))
        if result < 0:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        return result

    try:
        version = syscall(_CREATE_RULESET, 0, 0, _ASK_VERSION)
    except OSError:
        return  # before Linux 5.13, or turned off
    file_rights = _WRITE_FILE | (_TRUNCATE if version >= 3 else 0)
    folder_rights = file_rights | _REMOVE_AND_MAKE | (_MOVE if version >= 2 else 0)
    port_rights = _BIND | _CONNECT if version >= 4 else 0
    scopes = _ABSTRACT_SOCKETS | _SIGNALS if version >= 6 else 0
    handled = struct.pack("=QQQ", folder_rights, port_rights, scopes)
    ruleset = syscall(_CREATE_RULESET, handled, len(handled), 0)
    for path, rights in [*((folder, folder_rights) for folder in folders), (os.devnull, file_rights)]:
        syscall(_ADD_RULE, ruleset, _PATH_RULE, struct.pack("=Qi", rights, os.open(path, os.O_PATH)), 0)
    for port, right in [(bind_port, _BIND), (connect_port, _CONNECT)]:
        if port and port_rights:
            syscall(_ADD_RULE, ruleset, _PORT_RULE, struct.pack("=QQ", right, port), 0)
    libc.prctl(_PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    syscall(_RESTRICT_SELF, ruleset, 0)


if __name__ == "__main__":
    _confine(**json.loads(sys.argv[1]))
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores SIGPIPE, and the command would inherit that.
    os.execvp(sys.argv[2], sys.argv[2:])
