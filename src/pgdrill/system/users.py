"""The user that servers run as, and the user that results belong to."""

import os
import pwd
from typing import NamedTuple


class User(NamedTuple):
    uid: int
    gid: int


def server_user() -> User | None:
    """Return the account for throwaway servers, or None when pgdrill is unprivileged itself.

    It is never `postgres`: an experimental build must not be able to touch the host's real clusters.
    """
    if os.geteuid() != 0:
        return None
    entry = pwd.getpwnam("nobody")
    return User(entry.pw_uid, entry.pw_gid)


def sudo_caller() -> User | None:
    if os.geteuid() == 0 and "SUDO_UID" in os.environ and "SUDO_GID" in os.environ:
        return User(int(os.environ["SUDO_UID"]), int(os.environ["SUDO_GID"]))
    return None
