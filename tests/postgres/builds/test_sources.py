import hashlib
import os
import shlex
import shutil

import pytest
from support.builds import ASYNC, HEADER, serve
from support.programs import PGDRILL

from pgdrill.postgres.builds.releases import default_tarball


def test_a_tarball_is_known_by_its_content(shop):
    shutil.copy(shop.tarball("pg.tar.gz"), shop.root / "other name: (1).tgz")
    assert shop.answers("stock", source="pg.tar.gz") == ["1 10"]
    assert shop.steps()
    assert shop.answers("stock", source="other name: (1).tgz") == ["1 10"]
    assert shop.steps() == []


def test_a_patch_does_not_reach_the_unpacked_tarball(shop):
    shop.tarball("pg.tar.gz")
    shop.patch("p.patch", ASYNC, "return 1", "return 2")
    assert shop.answers("a=p.patch", "stock", source="pg.tar.gz") == ["2 10", "1 10"]


def test_bad_sources_are_named(shop):
    (shop.root / "cut.tar.gz").write_bytes(shop.tarball("pg.tar.gz").read_bytes()[:200])
    assert "cannot unpack" in shop.build("stock", source="cut.tar.gz", status=1).stderr
    assert not list((shop.cache / "sources").iterdir())
    assert "does not exist" in shop.build("stock", source="nowhere", status=2).stderr
    assert "not PostgreSQL's source" in shop.build("stock", source="source/src", status=2).stderr
    assert "needs a git checkout" in shop.build("git:HEAD", status=2).stderr
    assert "--source" in shop.build("git:HEAD", source=None, status=2).stderr
    (shop.source / "config.status").touch()
    assert "make distclean" in shop.build("stock", status=2).stderr


def test_commits_share_objects_and_stock_is_the_working_tree(shop):
    shop.git("init", "-q")
    shop.commit(ASYNC, "", "")
    shop.commit(ASYNC, "return 1", "return 2")
    (shop.source / HEADER).write_text("#define LIMIT 20\n")
    (shop.source / "src/backend/main.o").write_text("built by its owner, with other flags")
    if os.geteuid() == 0:
        for path in (shop.source, shop.source / ".git"):
            shutil.chown(path, "nobody")
    index = (shop.source / ".git/index").read_bytes()
    assert shop.answers("old=git:HEAD~1", "git:HEAD", "stock") == ["1 10", "2 10", "2 20"]
    assert shop.steps() == ["async.c", "async.c", "configure", "main.c", "main.c"]
    assert (shop.source / ".git/index").read_bytes() == index
    assert "no commit called --help" in shop.build("x=git:--help", status=2).stderr


def test_git_bisect_skips_a_commit_that_does_not_compile(shop):
    shop.git("init", "-q")
    for value in ("1", "broken", "1 + 0", "2", "2 + 0"):
        shop.commit(ASYNC, "return 1", f"return {value}")
    build = shlex.join([*PGDRILL, "build", "--bisect", "git:HEAD", "--source", "."])
    shop.git("tag", "broken", "HEAD~3")
    shop.git("bisect", "start", "HEAD", "HEAD~4")
    shop.git("checkout", "-q", "broken")
    shop.git("bisect", "run", "sh", "-c", f'prefix=$({build}) || exit; test "$("$prefix/bin/postgres")" = "1 10"')
    assert "# skip:" in shop.git("bisect", "log")
    assert shop.git("log", "-1", "--format=%s", "refs/bisect/bad") == "return 2\n"


def publish(shop, version):
    (shop.source / HEADER).write_text(f"#define LIMIT {version.replace('.', '')}\n")
    tarball = shop.tarball(f"www/v{version}/postgresql-{version}.tar.bz2")
    checksum = tarball.with_name(f"{tarball.name}.sha256")
    checksum.write_text(f"{hashlib.sha256(tarball.read_bytes()).hexdigest()}  {tarball.name}\n")
    return tarball


def test_releases_come_from_upstream_once(shop):
    for version in ("17.9", "17.10", "18.0"):
        publish(shop, version)
    with publish(shop, "16.1").open("ab") as file:
        file.write(b"tampered")
    with serve(shop.root / "www") as shop.env["PGDRILL_RELEASES_URL"]:
        assert shop.answers("release:17", "release:17.9", "stock", source=None) == ["1 1710", "1 179", "1 180"]
        assert "does not match its published SHA-256" in shop.build("release:16", status=1).stderr
        assert "lists no release 14" in shop.build("release:14", status=1).stderr
    assert shop.answers("stock", source="release:17") == ["1 1710"]
    assert sorted(path.name for path in (shop.cache / "releases").iterdir()) == ["17", "17.9", "default"]


@pytest.mark.skipif(not shutil.which("apt-get"), reason="needs apt")
def test_the_newest_source_package_that_is_served_is_taken(shop):
    stanzas = []
    for version in ("15.9", "15.18", "15.19", "15.20"):
        tarball = publish(shop, version).rename(shop.root / f"www/postgresql-15_{version}.orig.tar.bz2")
        line = f"{hashlib.sha256(tarball.read_bytes()).hexdigest()} {tarball.stat().st_size} {tarball.name}"
        stanzas.append(f"Package: postgresql-15\nVersion: {version}-1\nChecksums-Sha256:\n {line}\nDirectory: .\n")
    (shop.root / "www/Sources").write_text("\n".join(stanzas))
    (shop.root / "www/postgresql-15_15.20.orig.tar.bz2").unlink()
    shutil.copy(shop.root / "www/postgresql-15_15.9.orig.tar.bz2", shop.root / "www/postgresql-15_15.19.orig.tar.bz2")
    with (shop.root / "apt.conf").open("a") as file:
        file.write(f'APT::Update::Post-Invoke {{ "touch {shop.root}/hook"; }};')
    with serve(shop.root / "www") as url:
        (shop.root / "sources.list").write_text(f"deb [trusted=yes] {url}/ ./\n")
        assert shop.answers("stock", source=None) == ["1 1518"]
    assert not (shop.root / "hook").exists()


def test_shipped_patches_get_a_release_that_they_fit(shop, monkeypatch, capsys):
    monkeypatch.setenv("PGDRILL_CACHE", str(shop.cache))
    for folder, version in (("default", "19.1"), ("18", "18.2")):
        shop.tarball(f"cache/releases/{folder}/postgresql-{version}.tar")
    assert default_tarball(shipped_patches=False).name == "postgresql-19.1.tar"
    assert default_tarball(shipped_patches=True).name == "postgresql-18.2.tar"
    assert "do not fit this distribution's PostgreSQL 19, so the source is 18's" in capsys.readouterr().err
    (shop.source / "configure").write_text("PACKAGE_VERSION='19.1'\n")
    assert "PostgreSQL 19: it is written for 15 to 18" in shop.build("targeted-wakeup", status=1).stderr
    with (shop.source / ASYNC).open("a") as file:
        file.write("/* LWTRANCHE_NOTIFY_CHANNEL_HASH */\n")
    assert "19 relies on the commit lock" in shop.build("notify-through-wal", status=1).stderr
