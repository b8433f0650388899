"""What the catalogs show of a trigger: its channels, and whether it is safe to turn off."""

import contextlib

import pytest
from support.attach import server

from pgdrill.instruments.sources.catalog import read_catalog
from pgdrill.postgres.servers.login import Login

pytestmark = pytest.mark.server

HELPERS = """
CREATE TABLE log (line text);
CREATE FUNCTION announce(channel text) RETURNS void LANGUAGE sql AS 'SELECT pg_notify(channel, NULL)';
CREATE FUNCTION write_log() RETURNS text LANGUAGE sql AS $$INSERT INTO log VALUES ('x') RETURNING line$$;
"""
AFTER, BEFORE = "AFTER INSERT", "BEFORE INSERT"
# When the trigger fires, its function's body, its channels, their prefixes, and whether it only notifies.
TRIGGERS = [
    (AFTER, "BEGIN PERFORM pg_notify('Jobs', NEW.id::text); RETURN NULL; END", ["Jobs"], [], True),
    (AFTER, "BEGIN NOTIFY Jobs; /* pg_notify('old') */ RETURN NULL; END", ["jobs"], [], True),
    (AFTER, "BEGIN PERFORM pg_notify(TG_TABLE_NAME || '_new', ''); RETURN NULL; END", ["t_new"], [], True),
    (AFTER, "DECLARE c text := TG_ARGV[0]; BEGIN PERFORM pg_notify(c, ''); RETURN NULL; END", ["argument"], [], True),
    (AFTER, "DECLARE c text := 'a'; BEGIN c := NEW.id; PERFORM pg_notify(c, ''); RETURN NULL; END", [], [""], True),
    (AFTER, "BEGIN PERFORM pg_notify('user_' || NEW.id, ''); NOTIFY b; RETURN NULL; END", ["b"], ["user_"], True),
    (AFTER, "BEGIN EXECUTE 'NOTIFY ' || NEW.id; RETURN NULL; END", [], [""], False),
    (AFTER, "BEGIN PERFORM announce('a'); RETURN NULL; END", [], [""], False),
    (AFTER, "BEGIN INSERT INTO log VALUES ('x'); NOTIFY a; RETURN NULL; END", ["a"], [], False),
    (AFTER, "BEGIN PERFORM pg_notify('a', write_log()); RETURN NULL; END", ["a"], [], False),
    (AFTER, "BEGIN IF NEW.id < 0 THEN RAISE 'no'; END IF; NOTIFY a; RETURN NULL; END", ["a"], [], False),
    (BEFORE, "BEGIN PERFORM pg_notify('a', NEW.id::text); RETURN NEW; END", ["a"], [], True),
    (BEFORE, "BEGIN NEW.id = 1; NOTIFY a; RETURN NEW; END", ["a"], [], False),
    (BEFORE, "BEGIN NOTIFY a; RETURN NULL; END", ["a"], [], False),
    ("BEFORE DELETE", "BEGIN NOTIFY a; RETURN NEW; END", ["a"], [], False),
]


@pytest.fixture(scope="module")
def target():
    with server() as started:
        yield started


@pytest.fixture
def catalog_after(target):
    def read(sql):
        with target.connect() as session, contextlib.closing(Login(target.dsn).connect()) as monitor:
            session.execute(f"DROP SCHEMA public CASCADE; CREATE SCHEMA public; {sql}")
            return read_catalog(monitor, session.info.server_version // 10000, "postgres")

    return read


def trigger(when, body, table="CREATE TABLE t (id int PRIMARY KEY)"):
    return f"""
        {HELPERS} {table};
        CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS $${body}$$;
        CREATE TRIGGER tell {when} ON t FOR EACH ROW EXECUTE FUNCTION f('argument');
    """


@pytest.mark.parametrize(("when", "body", "channels", "prefixes", "only_notifies"), TRIGGERS)
def test_a_trigger(catalog_after, when, body, channels, prefixes, only_notifies):
    [sender] = catalog_after(trigger(when, body)).writes
    assert (sender.name, str(sender.table), str(sender.function), sender.key) == ("tell", "t", "f", "id")
    assert (list(sender.channels), list(sender.channel_prefixes)) == (channels, prefixes)
    assert sender.only_notifies == only_notifies


def test_what_does_not_notify_is_left_out(catalog_after):
    assert not catalog_after(trigger(AFTER, "BEGIN RAISE LOG 'would notify'; RETURN NULL; END")).writes
    assert not catalog_after(trigger(*TRIGGERS[0][:2]) + "ALTER TABLE t DISABLE TRIGGER tell").writes


def test_a_partitioned_table_has_one_trigger_and_no_channel_of_its_name(catalog_after):
    table = "CREATE TABLE t (id int) PARTITION BY LIST (id); CREATE TABLE t1 PARTITION OF t DEFAULT"
    [sender] = catalog_after(trigger(*TRIGGERS[2][:2], table)).writes
    assert (str(sender.table), sender.channels, sender.channel_prefixes) == ("t", (), ("",))


def test_a_rule_and_a_function_with_a_parsed_body(catalog_after):
    rule, function = catalog_after("""
        CREATE TABLE t (id int); CREATE RULE tell AS ON UPDATE TO t DO ALSO NOTIFY changed;
        CREATE FUNCTION ping() RETURNS void BEGIN ATOMIC SELECT pg_notify('pinged', ''); END;
    """).senders
    assert (rule.kind, rule.name, rule.events, rule.channels) == ("rule", "tell", ("UPDATE",), ("changed",))
    assert (function.kind, str(function.function), function.channels) == ("function", "ping", ("pinged",))
