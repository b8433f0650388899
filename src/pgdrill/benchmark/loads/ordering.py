"""Check receipts against commit timestamps. Each payload is the id of the transaction that sent it."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
import psycopg

from pgdrill.benchmark.loads.latency import Elapsed, timed_histogram
from pgdrill.errors import PgdrillError
from pgdrill.postgres.servers.target import Target
from pgdrill.runs.schema import Ordering

Receipt = tuple[int, int, int]  # Listener, transaction id, and microseconds of Unix time.

_COMMIT_TIMES = """
    SELECT id, (extract(epoch FROM pg_xact_commit_timestamp((id %% 4294967296)::text::xid)) * 1000000)::bigint
    FROM unnest(%s::bigint[]) AS id
"""


def commit_times(target: Target, receipts: Sequence[Receipt]) -> dict[int, int]:
    ids = list({xid for _, xid, _ in receipts})
    rule = "with --check-order, every payload must be txid_current()"
    try:
        with target.connect() as connection:
            times = dict(connection.execute(_COMMIT_TIMES, [ids]).fetchall())
    except psycopg.Error as error:
        raise PgdrillError(f"cannot read commit timestamps; {rule}:\n  {error}") from error
    if None in times.values():
        raise PgdrillError(f"a payload is not the id of a committed transaction: {rule}")
    return times


def check_order(receipts: Sequence[Receipt], commits: Mapping[int, int], due: int | None, elapsed: Elapsed) -> Ordering:
    """A receipt is out of order when its listener already had one from a transaction that committed later."""
    seen: set[tuple[int, int]] = set()
    newest: defaultdict[int, int] = defaultdict(int)
    spans = []
    out_of_order = 0
    for listener, xid, arrived in receipts:
        if (listener, xid) not in seen:
            seen.add((listener, xid))
            if commits[xid] < newest[listener]:
                out_of_order += 1
            newest[listener] = max(newest[listener], commits[xid])
            spans.append((commits[xid], arrived))
    return Ordering(
        receipts=len(receipts),
        lost=None if due is None else max(0, due - len(seen)),
        duplicated=len(receipts) - len(seen),
        out_of_order=out_of_order,
        latency=timed_histogram(elapsed(*np.array(spans, float).reshape(-1, 2).T)),
    )
