"""Find out whether a rehearsal would load the host of the server that it is about."""

from pgdrill.errors import PgdrillError
from pgdrill.instruments.host.machine import describe_host
from pgdrill.postgres.servers.locate import cluster_id, running_postmasters
from pgdrill.runs.schema import Manifest


def refuse_beside_server(attach: Manifest) -> None:
    """Raise if the server, or a standby or copy of it, runs here. On its own host, any unknown server may be it."""
    is_its_host = attach.host.id == describe_host().id
    for pid in running_postmasters():
        found = cluster_id(pid)
        if found and attach.cluster_id:
            is_in_danger, server = found == attach.cluster_id, "the server that was attached to, or a copy of it,"
        else:
            is_in_danger, server = is_its_host, "a server that may be the one"
        if is_in_danger:
            raise PgdrillError(
                f"a rehearsal takes all the CPUs and the disk for minutes, and {server} runs on this host, as pid "
                f"{pid}. Copy the run folder to a machine like this one, and rehearse there. To slow the server down "
                "all the same, add --beside-server"
            )
