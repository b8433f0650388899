import pytest
from hypothesis import given
from hypothesis import strategies as st

from pgdrill.benchmark.loads.transaction_log import count_between, read_log
from pgdrill.errors import PgdrillError

EPOCH = 1_700_000_000
ENTRIES = st.lists(st.tuples(st.integers(0, 9), st.integers(0, 999_999), st.integers(0, 10**6) | st.just("failed")))


@given(ENTRIES, st.integers(0, 10))
def test_each_transaction_is_counted_once_in_whatever_order_threads_wrote(entries, cut):
    log = read_log(f"0 1 {took} 0 {EPOCH + second} {micro}\n".encode() for second, micro, took in entries)
    done = [second for second, _, took in entries if took != "failed"]
    assert count_between(log.ends, EPOCH, EPOCH + cut) == sum(second < cut for second in done)
    assert count_between(log.ends, EPOCH + cut, EPOCH + 10) == sum(second >= cut for second in done)
    assert len(log.failures) == len(entries) - len(done)


@pytest.mark.parametrize("line", [b"0 1 52 0 17000", b"\x00\x00", b"0 1 52 0 x y"])
def test_a_damaged_log_is_refused(line):
    with pytest.raises(PgdrillError, match="damaged"):
        read_log([line])
