"""Log in to a live server, and never show a password."""

import contextlib
import os
import pwd
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from pgdrill.errors import PgdrillError, UsageError
from pgdrill.postgres.servers.guarded_sql import GuardedCursor, Session
from pgdrill.postgres.servers.target import MONITOR_NAME
from pgdrill.system.users import sudo_caller

_NON_SECRET_OPTIONS = ("service", "host", "hostaddr", "port", "dbname", "user", "sslmode", "target_session_attrs")
_HOME_FILES = {
    "PGPASSFILE": ".pgpass",
    "PGSERVICEFILE": ".pg_service.conf",
    "PGSSLROOTCERT": ".postgresql/root.crt",
    "PGSSLCRL": ".postgresql/root.crl",
    "PGSSLCERT": ".postgresql/postgresql.crt",
    "PGSSLKEY": ".postgresql/postgresql.key",
}


class Login:
    """How to reach the server. What `dsn` leaves out, libpq takes from its variables, service files and .pgpass."""

    def __init__(self, dsn: str, os_user: str | None = None) -> None:
        self._options = _parse(dsn)
        self._account = _account(os_user) if os_user else None
        if self._account:
            _use_files_of(self._account)
        elif caller := sudo_caller():
            with contextlib.suppress(KeyError):
                _use_files_of(pwd.getpwuid(caller.uid))

    def arguments(self, redact: bool = False) -> list[str]:
        """Return the options that repeat this login, without secrets. `redact` hides the user and database too."""
        if redact:
            return ["--redact"]
        dsn = make_conninfo(**{key: self._options[key] for key in _NON_SECRET_OPTIONS if key in self._options})
        arguments = ["--dsn", dsn] if dsn else []
        if self._account:
            arguments += ["--os-user", self._account.pw_name]
        return arguments

    def connect(self, database: str | None = None) -> Session:
        options: dict[str, Any] = {} if "PGCONNECT_TIMEOUT" in os.environ else {"connect_timeout": 10}
        options |= self._options | {"application_name": MONITOR_NAME, "client_encoding": "UTF8"}
        if database:
            options["dbname"] = database
        try:
            with _acting_as(self._account):
                return psycopg.connect(autocommit=True, cursor_factory=GuardedCursor, **options)
        except psycopg.Error as error:
            raise PgdrillError(f"cannot connect: {self._explain(str(error))}") from None

    def _explain(self, message: str) -> str:
        message = message.removeprefix("connection failed: ").removeprefix("connection is bad: ").strip()
        for key in ("password", "sslpassword"):
            if secret := self._options.get(key):
                message = message.replace(f'"{secret}"', '"..."')
        if os.geteuid() == 0 and not self._account and ("Peer authentication" in message or 'role "root"' in message):
            message += "\nTo log in as `sudo -u postgres psql` does, add --os-user postgres."
        return message


def _parse(dsn: str) -> dict[str, Any]:
    """Return the DSN's options. libpq's error messages are not passed on, because they quote the password."""
    is_uri = "://" in dsn
    if dsn and not is_uri and "=" not in dsn and not set(dsn) & set(":@ "):
        return {"dbname": dsn}  # as psql reads it
    try:
        options = conninfo_to_dict(dsn)
    except (psycopg.Error, UnicodeError):
        raise UsageError(
            "--dsn is neither `key=value ...` nor a postgresql:// URI that libpq can read "
            "(it is not shown, in case it holds a password)"
        ) from None
    address = "".join(str(options.get(key, "")).removeprefix("@") for key in ("host", "port", "dbname"))
    if is_uri and "@" in address:  # the tail of a password, which would be looked up as a host name and printed
        raise UsageError("--dsn has a stray @: in a URI's password, write @ as %40 and / as %2F")
    return options


def _account(name: str) -> pwd.struct_passwd:
    try:
        account = pwd.getpwnam(name)
    except KeyError:
        raise UsageError(f"--os-user: this host has no user {name}") from None
    if os.geteuid() not in (0, account.pw_uid):
        raise UsageError("--os-user needs root")
    return account


def _use_files_of(account: pwd.struct_passwd) -> None:
    """Point libpq at the files in the account's home folder. It would miss them, because sudo changes $HOME."""
    for variable, name in _HOME_FILES.items():
        path = Path(account.pw_dir, name)
        if os.access(path, os.R_OK):
            os.environ.setdefault(variable, str(path))


@contextlib.contextmanager
def _acting_as(account: pwd.struct_passwd | None) -> Iterator[None]:
    """Switch the effective user, by which peer authentication and libpq's default role go when connecting."""
    original_uid = os.geteuid()
    os.seteuid(account.pw_uid if account else original_uid)
    try:
        yield
    finally:
        os.seteuid(original_uid)
