"""A saved thread builds its whole series, or is refused with the reason."""

import contextlib
import gzip
import io
import tarfile
import zipfile
from email.message import EmailMessage

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.builds import ASYNC, HEADER, diff

from pgdrill.errors import UsageError
from pgdrill.postgres.builds.patches import read_patches

FIRST, SECOND = diff(ASYNC, "return 1", "return 2").encode(), diff(HEADER, "10", "20").encode()
REVISED = diff(ASYNC, "return 1", "return 3").encode()


def mail(subject, body="See below.", **attachments):
    """In an attachment's name, `_` stands for `-`."""
    message = EmailMessage()
    message["Subject"] = subject
    message.set_content(body)
    for name, content in attachments.items():
        message.add_attachment(content, "application", "octet-stream", filename=f"{name.replace('_', '-')}.patch")
    return b"From author@example.org Thu Jan  1 10:00:00 2026\n" + bytes(message) + b"\n"


def tarred(**files):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for name, content in files.items():
            entry = tarfile.TarInfo(name.replace("_", "-"))
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return packed.getvalue()


def zipped(**files):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name.replace("_", "-"), content)
    return packed.getvalue()


QUESTION = mail("Why is NOTIFY slow?", "From what I see, it is the lock.")
SERIES = {
    "both attached": mail("Faster NOTIFY", v1_0002_b=SECOND, v1_0001_a=FIRST),
    "one for each mail": mail("[PATCH 1/2] a", a=FIRST) + mail("[PATCH 2/2] b", b=SECOND),
    "out of order": mail("[PATCH v3 2/2] b", SECOND.decode()) + mail("[PATCH v3 1/2] a", FIRST.decode()),
    "unnumbered": mail("Faster NOTIFY", a=FIRST) + mail("Re: Faster NOTIFY", b=SECOND),
    "second gzipped": mail("Faster NOTIFY", v1_0001_a=FIRST, v1_0002_b=gzip.compress(SECOND)),
    "after a question": QUESTION + mail("Re: Why is NOTIFY slow?", v1_0001_a=FIRST, v1_0002_b=SECOND),
    "with a review": mail("x", v1_0001_a=FIRST, v1_0002_b=SECOND) + mail("Re: x", "@@ -1 +1 @@\n+\treturn 9;\nWhy?"),
    "sent twice": 2 * mail("Faster NOTIFY", v1_0001_a=FIRST, v1_0002_b=SECOND),
    "in a tarball": mail("Faster NOTIFY", series=tarred(v1_0002_b=SECOND, v1_0001_a=FIRST)),
    "a zip file": zipped(v1_0001_a=FIRST, v1_0002_b=SECOND),
}
SERIES["gzipped, with CRLF"] = gzip.compress(SERIES["after a question"].replace(b"\n", b"\r\n"))


def read(folder, content):
    (folder / "saved").write_bytes(content)
    return [patch.text(15).strip() for patch in read_patches(folder / "saved")]


@pytest.mark.parametrize("form", SERIES)
def test_a_whole_series_is_read_in_order_and_listed(tmp_path, capsys, form):
    assert read(tmp_path, SERIES[form]) == [FIRST.strip(), SECOND.strip()]
    assert len(capsys.readouterr().err.partition("applying:\n")[2].splitlines()) == 2


@pytest.mark.parametrize("options", [[], ["--attach"], ["--inline"], ["--no-numbered"], ["-v2", "--cover-letter"]])
def test_every_commit_of_git_format_patch_is_built(shop, options):
    shop.git("init", "-q")
    shop.commit(ASYNC, "", "")
    shop.commit(ASYNC, "return 1", "return 2")
    shop.commit(ASYNC, "return 1", "return 3")
    shop.commit(HEADER, "10", "20")
    (shop.root / "series.mbox").write_text(shop.git("format-patch", "--stdout", *options, "-3"))
    assert shop.answers("a=git:HEAD~3+series.mbox") == ["3 20"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            mail("x", v1_0001_a=FIRST) + mail("Re: x", v2_0001_a=REVISED),
            r"compete.*\n.*mail 1: v1-0001.*\n.*mail 2: v2",
        ),
        (mail("[PATCH] a", FIRST.decode()) + mail("[PATCH v2] a", REVISED.decode()), "compete"),
        (mail("x", fix=FIRST) + mail("Re: x", fix=REVISED), "compete"),
        (mail("x", v1_0001_a=FIRST, v1_0002_b=SECOND) + mail("Re: x", v2_0001_a=REVISED), "compete"),
        (mail("x", master_0001_a=FIRST, REL15_0001_a=REVISED), "compete"),
        (mail("[PATCH 1/3] a", a=FIRST) + mail("[PATCH 3/3] c", c=SECOND), "lacks patch 2"),
        (QUESTION, "no hunk"),
        (mail("x", a=gzip.compress(FIRST)[:40]), "cut short"),
    ],
)
def test_what_is_not_one_series_is_refused(tmp_path, content, message):
    with pytest.raises(UsageError, match=message):
        read(tmp_path, content)


@given(st.sampled_from(sorted(SERIES)), st.integers(0, 1500), st.binary(max_size=8))
def test_a_damaged_thread_is_read_or_refused(tmp_path_factory, form, at, noise):
    with contextlib.suppress(UsageError):
        assert read(tmp_path_factory.getbasetemp(), SERIES[form][:at] + noise + SERIES[form][at + 8 :])
