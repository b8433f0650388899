"""What looks like a credential to `share`."""

import pytest
from support.programs import ROOT

from pgdrill.system.credentials import credential_in_patch, credential_in_script


@pytest.mark.parametrize(
    "line",
    [
        "export PGPASSWORD=${PGPASSWORD:-x}",
        ': "${DB_PASS:=x}"',
        "word=x; PGPASSWORD=$word psql",
        "ALTER ROLE app PASSWORD E'x';",
        "ALTER ROLE app PASSWORD $$x$$;",
        "\\set db_password x",
        "\\set api_token x",
        "SELECT set_config('app.token', 'x', false);",
        "SET app.signing_key TO 'x';",
        "# the password is x",
        "curl -u bob:x http://localhost/",
        "curl -su'bob:x' http://localhost/",
        "curl -H 'Authorization: Basic Ym9i'",
        "curl -H 'X-Auth-Token: x'",
        "tool --token x",
        "mysql -u bob -px",
        "psql postgres://bob:x@localhost/db",
        "echo 'localhost:5432:db:bob:x' >>file",
        "-----BEGIN OPENSSH PRIVATE KEY-----",
        "id=AKIA" + "A" * 16,
        "value=x7Kq29LmZp4Rt8Wv3Ny6Bc",
        """echo '{"token": "x"}'""",
    ],
)
def test_a_credential_is_found_with_its_line(line):
    assert credential_in_script(f"SELECT 1;\n{line}\n").startswith("line 2 ")


@pytest.mark.parametrize(
    "line",
    [
        'PGPASSWORD="$FROM_THE_CALLER" psql',
        "setting password_encryption=md5",
        "CREATE TABLE tokens (id int PRIMARY KEY, token text); NOTIFY tokens_changed;",
        "\\set row_key random(1, 100)",
        "SELECT 1 FROM t WHERE token = :token AND key = 3;",
        "# The second pass runs at 10:30:00.",
        "sort -u file",
    ],
)
def test_ordinary_lines_are_not_suspected(line):
    assert credential_in_script(line) is None


def test_nothing_that_is_shipped_is_suspected():
    scripts = [*ROOT.glob("scenarios/*.sh"), *ROOT.glob("scenarios/sql/*")]
    patches = list(ROOT.glob("patches/*/*.patch"))
    assert scripts and not any(credential_in_script(path.read_text()) for path in scripts)
    assert patches and not any(credential_in_patch(path.read_text()) for path in patches)


def test_a_patch_is_suspected_only_for_a_value_that_it_adds():
    assert credential_in_patch(' password = "old-one";\n+\tif (conn->password_needed)\n') is None
    assert credential_in_patch(' context\n+\tconst char *password = "hunter2";\n').startswith("line 2 ")
