import os
import signal

import psycopg
import pytest
from hypothesis import given
from hypothesis import strategies as st
from psycopg.conninfo import make_conninfo
from support.attach import server

from pgdrill.collect import guarded_sql
from pgdrill.collect.attach.connection import Login
from pgdrill.errors import UsageError

MARKED = st.text(" @/?:=&%'\\#[,a1", max_size=6).map(lambda middle: f"SEC{middle}RET")


@given(
    MARKED,
    st.sampled_from(["postgresql://u:{}@h/d", "postgres://u:{}@h:1", "u:{}@h/d", "host=h password={}", "password='{}"]),
)
def test_a_password_is_never_repeated_however_badly_it_is_quoted(password, form):
    try:
        shown = " ".join(Login(form.format(password)).arguments())
    except UsageError as error:
        shown = str(error)
    assert "SEC" not in shown
    assert "RET" not in shown


@given(MARKED)
def test_the_rest_of_a_dsn_is_kept(password):
    login = Login(make_conninfo(host="/run/my db", user="u", password=password, sslpassword=password))
    assert login.arguments() == ["--dsn", "host='/run/my db' user=u"]


def test_a_bare_word_is_a_database():
    assert Login("shop").arguments() == ["--dsn", "dbname=shop"]


@pytest.mark.server
def test_a_session_cannot_write_or_hang(monkeypatch):
    with server() as target, Login(target.dsn).connect() as session:
        with pytest.raises(psycopg.errors.ReadOnlySqlTransaction):
            session.execute("CREATE TABLE public.t ()")
        [(pid, timeout)] = session.execute("SELECT pg_backend_pid(), current_setting('statement_timeout')")
        assert timeout == "5s"
        left = session.pgconn.exec_(b"SELECT current_setting('statement_timeout')").get_value(0, 0)
        assert left == b"0", "a setting that outlasts its transaction would leak through a pooler"

        monkeypatch.setattr(guarded_sql, "_ANSWER_SECONDS", 0.2)
        os.kill(pid, signal.SIGSTOP)
        try:
            with pytest.raises(psycopg.OperationalError, match="no answer within"):
                session.execute("SELECT 1")
        finally:
            os.kill(pid, signal.SIGCONT)
