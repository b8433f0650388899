import contextlib
import gzip
from email.message import EmailMessage
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.builds import ASYNC, diff, write_tree

from pgdrill.errors import UsageError
from pgdrill.output.share.attachment import attachment
from pgdrill.postgres.builds.build import BuildFailed
from pgdrill.postgres.builds.patches import apply_patch, read_patches, shipped_patch
from pgdrill.postgres.builds.specs import parse_specs
from pgdrill.runs.schema import BuildInfo, KeptFile
from pgdrill.system.paths import PATCHES

DIFF = diff(ASYNC, "return 1", "return 2").encode()


@pytest.mark.parametrize(
    ("text", "name", "git_ref", "release", "patches"),
    [
        ("stock", "stock", None, None, []),
        ("nolock", "nolock", None, None, ["nolock"]),
        ("again=stock", "again", None, None, []),
        ("signal-dedup+nolock", "signal-dedup+nolock", None, None, ["signal-dedup", "nolock"]),
        ("old=git:HEAD~2", "old", "HEAD~2", None, []),
        ("release:17", "release:17", None, "17", []),
        ("x=release:17.5+nolock", "x", None, "17.5", ["nolock"]),
    ],
)
def test_forms(text, name, git_ref, release, patches):
    (spec,) = parse_specs([text])
    assert (spec.name, spec.git_ref, spec.release) == (name, git_ref, release)
    assert [patch.name for patch in spec.patches] == patches
    assert spec.needs_compiler


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        (["nolok"], "no build or file called nolok.*nolock"),
        (["stock", "stock"], "two builds are called stock"),
        (["/opt/pg"], "needs a name"),
        (["a b=stock"], "build name"),
        (["=stock"], "build name"),
        (["a="], "incomplete"),
        (["a=~" + "x" * 300], "no build or file"),
        (["a=nolock+"], "incomplete"),
        (["a=git:"], "incomplete"),
        (["a=release:12"], "from 13 on"),
        (["a=release:../x"], "from 13 on"),
        (["a=/"], "not an install prefix"),
        (["a=/+nolock"], "Patches need source"),
        (["targeted-wakeup+nolock"], "commit lock"),
        (["targeted-wakeup+notify-through-wal"], "cannot be combined with notify-through-wal"),
        (["fine=nolock+signal-dedup+targeted-wakeup"], "commit lock"),
    ],
)
def test_refusals_name_the_cause(texts, message):
    with pytest.raises(UsageError, match=message):
        parse_specs(texts)


@given(
    st.lists(st.sampled_from(["stock", "nolock", "git:", "release:", "17", "=", "+", "~", "x" * 300, " ", "\udcff"]))
)
def test_any_spec_is_understood_or_refused(words):
    with contextlib.suppress(UsageError):
        (spec,) = parse_specs(["".join(words)])
        assert spec.name.isascii() and " " not in spec.name


def test_a_shipped_patch_is_chosen_by_version():
    patch = shipped_patch("signal-dedup")
    assert patch.text(13) != patch.text(14) == patch.text(17) != patch.text(18) == patch.text(19)
    parts = ("1-pg13-18", "2-pg13-17", "3-pg14-17")
    assert patch.text(16) == b"".join((PATCHES / "signal-dedup" / f"{part}.patch").read_bytes() for part in parts)
    assert shipped_patch("targeted-wakeup").text(13) == shipped_patch("targeted-wakeup").text(15)


def test_the_tutorials_file_is_the_whole_of_nolock():
    assert shipped_patch("nolock").text(18) == (PATCHES / "nolock/from-15.patch").read_bytes()
    assert shipped_patch("nolock").text(20) == (PATCHES / "nolock/from-19.patch").read_bytes()


def test_copies_of_patches_that_cannot_be_combined_are_refused_too(tmp_path):
    copy = tmp_path / "wakeup.patch"
    copy.write_bytes(shipped_patch("targeted-wakeup").text(18))
    with pytest.raises(UsageError, match="commit lock"):
        parse_specs([f"x=release:18+{PATCHES}/nolock/from-15.patch+{copy}"])


@pytest.mark.parametrize(
    ("edit", "spec"), [(b"", "signal-dedup"), (DIFF, "signal-dedup=patches/signal-dedup")], ids=["same", "another form"]
)
def test_a_shared_run_names_a_shipped_patch_only_if_its_copy_is_the_same(edit, spec):
    text, file = shipped_patch("signal-dedup").text(15) + edit, KeptFile("signal-dedup", "", "", "")
    build = BuildInfo(name="signal-dedup", version="15.1", major=15, source="", origin="release:15.1", files=[file])
    attached = attachment(SimpleNamespace(options=["--time=1"], scenarios=[], builds=[build], seed=1), {file: text})
    assert f"--build={spec}" in attached.command
    assert attached.files == {"patches/signal-dedup" if edit else "patches/signal-dedup.patch": text}


def mail(*, attached, encoding):
    message = EmailMessage()
    message["Subject"] = "[PATCH] Answer 2"
    message.set_content("See below." if attached else DIFF.decode(), cte=encoding)
    if attached:
        message.add_attachment(DIFF, "application", "octet-stream", filename="v1.patch")
    return bytes(message)


SAVED_AS = {
    "clean": DIFF,
    "crlf": DIFF.replace(b"\n", b"\r\n"),
    "bom": b"\xef\xbb\xbf" + DIFF,
    "no last newline": DIFF.rstrip(b"\n"),
    "no a/ and b/": DIFF.replace(b" a/", b" ").replace(b" b/", b" "),
    "gzip": gzip.compress(DIFF),
    "format-patch": b"From 1f Mon Sep 17 00:00:00 2001\nSubject: x\nContent-Transfer-Encoding: 8bit\n\n---\n"
    + DIFF
    + b"-- \n2.39.5\n",
    "quoted-printable": mail(attached=False, encoding="quoted-printable"),
    "attachment": mail(attached=True, encoding="7bit"),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_patch_applies_however_it_was_saved(form, tmp_path, capsys):
    (tmp_path / "p").write_bytes(SAVED_AS[form])
    tree = write_tree(tmp_path / "tree")
    apply_patch(*read_patches(tmp_path / "p"), tree, 15)
    assert b"\treturn 2;\n" in (tree / ASYNC).read_bytes()
    assert "warning" not in capsys.readouterr().err


def test_changed_whitespace_is_named(tmp_path):
    (tmp_path / "p").write_bytes(DIFF.expandtabs())
    with pytest.raises(BuildFailed, match="only its spaces and tabs differ"):
        apply_patch(*read_patches(tmp_path / "p"), write_tree(tmp_path / "tree"), 15)


@pytest.mark.parametrize(
    ("data", "message"),
    [(b"", "no hunk"), (DIFF.decode().encode("utf-16"), "UTF-16"), (gzip.compress(DIFF)[:30], "cannot read")],
)
def test_what_is_no_patch_is_named(data, message, tmp_path):
    (tmp_path / "p").write_bytes(data)
    with pytest.raises(UsageError, match=message):
        read_patches(tmp_path / "p")


@given(st.sampled_from(list(SAVED_AS.values())), st.integers(0, 600), st.binary(max_size=8))
def test_a_damaged_patch_is_read_or_refused(tmp_path_factory, data, at, noise):
    path = tmp_path_factory.getbasetemp() / "damaged.patch"
    path.write_bytes(data[:at] + noise + data[at + 8 :])
    with contextlib.suppress(UsageError):
        assert read_patches(path)[0].text(15).endswith(b"\n")
