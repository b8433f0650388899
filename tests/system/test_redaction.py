import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pgdrill.system.redaction import redact, redact_word

SECRETS = st.text("abcXYZ0189_-+!#%", min_size=1).map("hunter{}".format)
FORMS = [
    "PGPASSWORD={} psql",
    "export API_TOKEN='{} more'",
    'psql "host=h password={} user=u"',
    "psql postgres://me:{}@host/db",
    "CREATE ROLE r PASSWORD '{}';",
    "setting 'ssl_passphrase_command=echo {}'",
    "curl -H 'Authorization: Bearer {}'",
    "tool --password {}",
    "SET app.jwt_secret = '{}';",
]


@given(st.sampled_from(FORMS), SECRETS)
def test_a_secret_is_hidden_and_the_line_still_parses(form, secret):
    hidden = redact(form.format(secret))
    assert "hunter" not in hidden
    assert len(shlex.split(hidden)) == len(shlex.split(form.format(secret)))


@given(st.sampled_from(["{}", "--{}", "--set=b:{}", "git:HEAD:{}"]), SECRETS)
def test_a_settings_whole_value_is_hidden(form, secret):
    assert "hunter" not in redact_word(form.format(f"app.api_key=my {secret}"))


@pytest.mark.parametrize(
    "text",
    [
        "password_encryption=md5",
        "ssl_key_file=server.key",
        "--passes=timing",
        'env PGPASSWORD="$word" psql',
        "SELECT 1 FROM t WHERE token = 5 AND key=3 AND secret=:n;",
    ],
)
def test_what_is_no_secret_stays(text):
    assert redact(text) == redact_word(text) == text
