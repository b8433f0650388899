"""A streaming standby of a throwaway cluster."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import psycopg
from psycopg.conninfo import make_conninfo

from pgdrill.errors import BuildMisbehaved, UsageError
from pgdrill.postgres.builds.build import Build
from pgdrill.postgres.servers.cluster import Cluster, start_cluster
from pgdrill.system.process import tail, wait_until

_NAME = "pgdrill_standby"
_START_SECONDS = 30
_SENDER = "SELECT state, sync_state FROM pg_stat_replication WHERE application_name = %s"
_CAN_STREAM = "SELECT current_setting('wal_level') <> 'minimal' AND current_setting('max_wal_senders') <> '0'"


def primary_settings(*, sync: bool) -> dict[str, str]:
    """Return the settings for a server with a standby. Both get paused, so neither may time the other out."""
    settings = {"wal_sender_timeout": "0", "wal_receiver_timeout": "0"}
    return settings | {"synchronous_standby_names": _NAME} if sync else settings


@contextlib.contextmanager
def start_standby(build: Build, primary: Cluster, template: Path) -> Iterator[Cluster]:
    """Yield a standby once it streams. The primary must be new, and a copy of the same `template`."""
    source = make_conninfo(primary.conninfo, application_name=_NAME)
    settings = primary.settings | {"listen_addresses": "", "ssl": "off", "synchronous_standby_names": ""}
    settings |= {"primary_conninfo": source, "wal_receiver_create_temp_slot": "on"}
    is_sync = primary.settings.get("synchronous_standby_names") == _NAME
    connections = int(primary.settings["max_connections"])
    try:
        with primary.target.connect() as session:
            if session.execute(_CAN_STREAM).fetchall() != [(True,)]:
                raise UsageError(
                    "standby: the server needs wal_level = replica or logical, and max_wal_senders above 0"
                )
    except psycopg.Error as error:
        primary.raise_if_failed(grace=1)
        raise BuildMisbehaved(primary.name, f"the {primary.name} server refused a session: {error}") from error
    with start_cluster(build, settings, connections, template, is_standby=True) as standby:
        if not wait_until(lambda: _is_streaming(primary, standby, is_sync), _START_SECONDS, 0.01):
            problem = f"the standby of {primary.name} did not stream within {_START_SECONDS} s"
            raise BuildMisbehaved(primary.name, f"{problem}:\n{tail(standby.log_since(0))}")
        yield standby


def _is_streaming(primary: Cluster, standby: Cluster, is_sync: bool) -> bool:
    primary.raise_if_failed()
    standby.raise_if_failed()
    with contextlib.suppress(psycopg.Error), primary.target.connect() as session:
        senders = session.execute(_SENDER, [_NAME]).fetchall()
        return any(state == "streaming" and (mode == "sync" or not is_sync) for state, mode in senders)
    return False
