"""Let a throwaway cluster take TCP connections: a free port, a password, and a certificate for TLS."""

import base64
import contextlib
import hashlib
import hmac
import os
import secrets
import shutil
import socket
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from pgdrill.errors import PgdrillError
from pgdrill.system.process import run
from pgdrill.system.users import server_user

LOOPBACK = "127.0.0.1"
_CLIENT_HOSTS = {
    "*": LOOPBACK,
    "0.0.0.0": LOOPBACK,
    "localhost": LOOPBACK,
    LOOPBACK: LOOPBACK,
    "::": "::1",
    "::1": "::1",
}

# Every user of the host can reach a port, so the superuser needs a password there. Other roles are a scenario's own.
_ACCESS_RULES = """\
local all,replication all trust
host all,replication {superuser} 127.0.0.0/8 scram-sha-256
host all,replication {superuser} ::1/128 scram-sha-256
host all all 127.0.0.0/8 trust
host all all ::1/128 trust
"""


@dataclass(frozen=True)
class TcpAccess:
    port: int
    host: str | None  # the loopback address that clients use, or None if the server listens only elsewhere
    tls: bool
    verifier: str = field(repr=False)  # of the superuser's password, for ALTER ROLE
    env: dict[str, str]  # libpq's variables


def tcp_settings(*, tls: bool) -> dict[str, str]:
    """Return the server settings that `--tcp` stands for."""
    return {"listen_addresses": LOOPBACK, "ssl": "on"} if tls else {"listen_addresses": LOOPBACK}


@contextlib.contextmanager
def tcp_access(data: Path, settings: Mapping[str, str], superuser: str) -> Iterator[TcpAccess | None]:
    """Prepare a data folder for a server with these settings. Yield None if it will have only its Unix socket."""
    addresses = [address.strip(" '\"") for address in settings.get("listen_addresses", "").split(",")]
    if not any(addresses):
        yield None
        return
    password, tls = secrets.token_hex(16), settings.get("ssl", "").lower() in ("on", "true", "yes", "1")
    _write_private(data / "pg_hba.conf", _ACCESS_RULES.format(superuser=superuser))
    _write_private(data / "pgpass", f"*:*:*:{superuser}:{password}\n")
    env = {"PGPASSFILE": str(data / "pgpass")}
    if host := next((_CLIENT_HOSTS[address] for address in addresses if address in _CLIENT_HOSTS), None):
        env["PGHOST"] = host
    if tls:
        env["PGSSLMODE"] = "require"
    if tls and "ssl_cert_file" not in settings:
        env["PGSSLROOTCERT"] = str(_make_certificate(data))
    # A bound socket keeps others from being given the port. It does not listen, so the server can bind it too.
    with socket.socket() as reservation:
        reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reservation.bind((LOOPBACK, 0))
        yield TcpAccess(reservation.getsockname()[1], host, tls, _scram_verifier(password), env)


def _write_private(path: Path, text: str) -> None:
    """The folder comes from a build's initdb, so a file that is there already may be a link."""
    path.unlink(missing_ok=True)
    with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
        file.write(text)
        if user := server_user():
            os.fchown(file.fileno(), *user)


def _make_certificate(data: Path) -> Path:
    if not shutil.which("openssl"):
        raise PgdrillError("TLS needs a certificate, which the program openssl makes: install it, or add --set ssl=off")
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes", "-keyout", "server.key"]
    run(["openssl", "req", "-x509", *key, "-subj", "/CN=localhost", "-out", "server.crt"], user=server_user(), cwd=data)
    return data / "server.crt"


def _scram_verifier(password: str) -> str:
    """Hash with one iteration, which is enough for a random password. The usual 4,096 would slow every connection."""
    salt = secrets.token_bytes(16)
    salted = hashlib.pbkdf2_hmac("sha256", password.encode(), salt, 1)
    stored_key = hashlib.sha256(hmac.digest(salted, b"Client Key", "sha256")).digest()
    parts = (salt, stored_key, hmac.digest(salted, b"Server Key", "sha256"))
    return "SCRAM-SHA-256$1:{}${}:{}".format(*(base64.b64encode(part).decode() for part in parts))
