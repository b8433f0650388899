import os
import pwd
import shutil
import signal
import subprocess
from unittest import mock

import psycopg
import pytest
from hypothesis import given
from hypothesis import strategies as st
from psycopg.conninfo import make_conninfo
from support.attach import OWNER, open_folder, server

from pgdrill.errors import UsageError
from pgdrill.postgres.servers import guarded_sql
from pgdrill.postgres.servers.login import Login

PASSWORDS = st.text(" @/?:=&%'\\#[,a1", max_size=6).map(lambda middle: f"SEC{middle}RET")


@given(
    PASSWORDS,
    st.sampled_from(["postgresql://u:{}@h/d", "postgres://u:{}@h:1", "u:{}@h/d", "host=h password={}", "password='{}"]),
)
def test_a_password_is_never_repeated_however_badly_it_is_quoted(password, form):
    try:
        shown = " ".join(Login(form.format(password)).arguments())
    except UsageError as error:
        shown = str(error)
    assert "SEC" not in shown
    assert "RET" not in shown


@given(PASSWORDS)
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
        session_timeout = session.pgconn.exec_(b"SELECT current_setting('statement_timeout')").get_value(0, 0)
        assert session_timeout == b"0", "a setting that outlasts its transaction would leak through a pooler"

        monkeypatch.setattr(guarded_sql, "_ANSWER_SECONDS", 0.2)
        os.kill(pid, signal.SIGSTOP)
        try:
            with pytest.raises(psycopg.OperationalError, match="no answer within"):
                session.execute("SELECT 1")
        finally:
            os.kill(pid, signal.SIGCONT)


@pytest.mark.server
@pytest.mark.skipif(os.geteuid() != 0, reason="sudo makes root")
def test_under_sudo_tls_files_are_the_callers(monkeypatch):
    with open_folder() as home:
        (files := home / ".postgresql").mkdir()
        key_options = ["-subj", "/CN=postgres", "-out", files / "postgresql.crt", "-keyout", files / "postgresql.key"]
        subprocess.run(
            ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", *key_options], check=True, capture_output=True
        )
        shutil.copy(files / "postgresql.crt", files / "root.crt")
        os.chown(files / "postgresql.key", OWNER.pw_uid, OWNER.pw_gid)
        tls = {
            f"ssl_{kind}_file": files / f"postgresql.{end}"
            for kind, end in (("cert", "crt"), ("ca", "crt"), ("key", "key"))
        }
        with server(tcp=True, hba="hostssl all all 127.0.0.1/32 cert\n", ssl="on", **tls) as target:
            dsn = f"host=127.0.0.1 port={target.port} user=postgres sslmode=verify-ca"
            monkeypatch.setattr("pwd.getpwuid", lambda uid: pwd.struct_passwd(("me", "", uid, uid, "", str(home), "")))
            monkeypatch.setenv("SUDO_UID", "4321")
            monkeypatch.setenv("SUDO_GID", "4321")
            with mock.patch.dict(os.environ), Login(dsn).connect() as session:
                assert session.pgconn.ssl_in_use
