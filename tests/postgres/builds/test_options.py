"""`--with`, `--cflags`, `--configure` and `--meson`, and folders of patches, on a stand-in for PostgreSQL's source."""

import gzip
import shutil
import subprocess
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.builds import ASYNC, HEADER, TREE, diff

from pgdrill.benchmark.hosts.job import parse_host_specs
from pgdrill.errors import UsageError
from pgdrill.postgres.builds.patches import read_patches
from pgdrill.postgres.builds.provide import provide_builds
from pgdrill.postgres.builds.recipe import BuildOptions, Recipe
from pgdrill.postgres.builds.specs import parse_specs

CONTRIB_MAKEFILE = """\
install: module.o
\tmkdir -p $(DESTDIR)/usr/local/pgsql/lib && cp module.o $(DESTDIR)/usr/local/pgsql/lib/
module.o: module.c
\tcp module.c module.o && echo FLAGS=old >> module.o
"""
MESON_BUILD = f"""\
project('stand-in', 'c')
foreach name : ['postgres', 'initdb']
  executable(name, 'src/backend/main.c', '{ASYNC}', include_directories: 'src/include', install: true)
endforeach
"""
MESON_OPTIONS = "option('ssl', type: 'string')\noption('rpath', type: 'boolean')\n"


def options(parts=(), cflags=(), configure=(), meson=False):
    return BuildOptions.parse(list(parts), list(cflags), list(configure), meson)


def prefixes(shop, *args):
    return list(map(Path, shop.build(*args).stdout.split()))


def test_flags_reach_the_compiler_and_the_key_of_the_cache(shop):
    (shop.source / HEADER).write_text("#ifndef LIMIT\n#define LIMIT 10\n#endif\n")
    assert shop.answers("stock") == ["1 10"]
    assert shop.answers("stock", "--cflags=-DLIMIT=30") == ["1 30"]
    assert shop.answers("stock", "--cflags", "-O1 -DLIMIT=40") == ["1 40"]
    shop.steps()
    assert shop.answers("stock") == ["1 10"] and shop.steps() == []


def test_arguments_reach_configure_and_the_manifest(shop, monkeypatch):
    script = TREE["configure"] + 'for word; do echo "$word"; done >> "$HOME/steps"\n'
    (shop.source / "configure").write_text(script)
    monkeypatch.setenv("PGDRILL_CACHE", str(shop.cache))
    asked = options(["ssl,contrib"], configure=["--with-blocksize=16 '--with-extra-version=$(a b)'"])
    (build,) = provide_builds(parse_specs(["stock"]), str(shop.source), asked)
    words = (build.bindir / "steps").read_text().splitlines()
    assert {"--with-openssl", "--with-blocksize=16", "--with-extra-version=$(a b)"} <= set(words)
    assert build.info.options == ["--with=contrib,ssl", "--configure=--with-blocksize=16 '--with-extra-version=$(a b)'"]


def test_a_part_comes_after_the_argument_that_leaves_it_out():
    arguments = Recipe(options(["zlib"])).arguments
    assert arguments.index("--with-zlib") > arguments.index("--without-zlib")


def test_a_patch_to_contrib_is_built_and_so_is_the_baselines_contrib(shop):
    (shop.source / "contrib").mkdir()
    (shop.source / "contrib/Makefile").write_text(CONTRIB_MAKEFILE)
    (shop.source / "contrib/module.c").write_text("old\n")
    (shop.root / "code.patch").write_text("--- a/contrib/module.c\n+++ b/contrib/module.c\n@@ -1 +1 @@\n-old\n+new\n")
    rule = CONTRIB_MAKEFILE.splitlines()[-1]
    hunk = f"@@ -4 +4 @@\n-{rule}\n+{rule.replace('=old', '=new')}\n"
    (shop.root / "flags.patch").write_text(f"--- a/contrib/Makefile\n+++ b/contrib/Makefile\n{hunk}")

    assert not (prefixes(shop, "stock")[0] / "lib").exists()
    built = prefixes(shop, "stock", "code=code.patch", "flags=flags.patch")
    modules = [(prefix / "lib/module.o").read_text().split() for prefix in built]
    assert modules == [["old", "FLAGS=old"], ["new", "FLAGS=old"], ["old", "FLAGS=new"]]
    assert prefixes(shop, "stock", "--with", "contrib") == built[:1]


@pytest.mark.skipif(not shutil.which("meson"), reason="needs Meson")
def test_meson_builds_a_source_and_a_patch_to_it(shop):
    assert "--meson needs PostgreSQL 16" in shop.build("stock", "--meson", status=2).stderr
    (shop.source / "meson.build").write_text(MESON_BUILD)
    (shop.source / "meson_options.txt").write_text(MESON_OPTIONS)
    shop.patch("two.patch", ASYNC, "return 1", "return 2")
    assert shop.answers("stock", "two=two.patch", "--meson") == ["1 10", "2 10"]
    assert shop.steps() == [], "configure and make have run"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--with", "contrib,tls"], "no part 'tls'"),
        (["--cflags", "'-O3"], "no closing quotation"),
        (["--configure", "CFLAGS=-O3"], "with --cflags"),
        (["--configure=--prefix=/opt"], "in its cache"),
        (["--configure=-Dcassert=true"], "unless you add --meson"),
        (["--meson", "--configure=--enable-cassert"], "are Meson's"),
    ],
)
def test_wrong_options_are_refused(shop, arguments, message):
    assert message in shop.build("stock", *arguments, status=2).stderr


def test_options_that_no_build_would_get_are_refused(shop):
    (prefix,) = prefixes(shop, "stock")
    assert "installed already" in shop.build(f"old={prefix}", "--cflags=-O3", status=2).stderr


@given(st.text(max_size=20), st.text(max_size=20))
def test_options_survive_being_written_into_a_command(cflags, configure):
    try:
        first = options(cflags=[cflags], configure=[configure])
    except UsageError:
        return
    values = {word.partition("=")[0]: [word.partition("=")[2]] for word in first.words()}
    assert options(cflags=values.get("--cflags", []), configure=values.get("--configure", [])) == first


def test_a_folder_from_format_patch_is_one_build(shop):
    shop.git("init", "-q")
    shop.commit(ASYNC, "", "")
    for new in ("return 2", "return 3"):
        shop.commit(ASYNC, "return 1", new)
    shop.git("format-patch", "-2", "-v2", "--cover-letter", "--interdiff=HEAD~1", "-o", shop.root / "series")
    shop.git("reset", "-q", "--hard", "HEAD~2")
    (shop.root / "series/README").write_text("Not a patch.")
    shutil.copy(next(shop.root.glob("series/v2-0001-*")), shop.root / "series/v2-0001-first.patch~")
    shop.patch("limit.patch", HEADER, "10", "20")
    assert shop.answers("mine=series", "more=series/+limit.patch") == ["3 10", "3 20"]
    [spec] = parse_host_specs([f"mine={shop.root}/series"])
    assert len(spec.patches) == 2 and spec.needs_compiler


def test_a_folder_is_ordered_by_number_however_its_files_were_saved(tmp_path):
    steps = [diff(ASYNC, "return 1", f"return {number}").encode() for number in range(2, 13)]
    for number, text in enumerate(steps, 1):
        (tmp_path / f"{number}-step.diff").write_bytes(text.replace(b"\n", b"\r\n"))
    subprocess.run(["gzip", tmp_path / "3-step.diff"], check=True)
    (tmp_path / "._1-step.diff").write_bytes(gzip.compress(b"a resource fork"))
    assert [patch.text(0) for patch in read_patches(tmp_path)] == steps


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["0001-a.patch", "0003-c.patch"], "lacks patch 2"),
        (["v1-0001-a.patch", "v2-0001-a.patch"], "versions that compete"),
        (["first.patch", "second.patch"], "versions that compete"),
        (["notes.txt"], "nor any patch file"),
    ],
)
def test_a_folder_that_is_not_one_series_is_refused(tmp_path, names, message):
    for number, name in enumerate(names):
        (tmp_path / name).write_text(diff(ASYNC, "return 1", f"return 2{number}"))
    with pytest.raises(UsageError, match=message):
        parse_specs([f"mine={tmp_path}"])
