"""A patch is an untrusted program, and the cache holds programs that root runs."""

import os
import shutil
from pathlib import Path

import psutil
import pytest
from support.attach import WITHOUT_ROOT
from support.builds import ASYNC
from support.programs import pgdrill_process

MAKEFILE = "src/backend/Makefile"

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can run a build as another user")


def with_command(shop, command, **options):
    shop.patch("p.patch", MAKEFILE, "install: postgres\n", f"install: postgres\n\t{command}\n")
    return shop.build("a=p.patch", **options)


@pytest.mark.parametrize("where", ["open", "source", "cache", "cache/builds/*/bin", "cache/objects/*/src"])
def test_a_makefile_cannot_write_outside_its_tree(shop, where):
    shop.build("stock")
    (shop.root / "open").mkdir()
    (shop.root / "open").chmod(0o1777)
    (folder,) = shop.root.glob(where)
    assert "Permission denied" in with_command(shop, f"touch {folder}/planted", status=1).stderr
    assert not (folder / "planted").exists()


@needs_root
def test_a_build_is_made_by_a_user_of_its_own_and_then_is_roots(shop):
    prefix = Path(with_command(shop, 'mkdir -p "$(BIN)"; id -u >"$(BIN)/uid"; chmod 6777 "$(BIN)/uid"').stdout.strip())
    assert int((prefix / "bin/uid").read_text()) not in (0, 65534)
    assert {(path.stat().st_uid, path.stat().st_mode & 0o7022) for path in prefix.rglob("*")} == {(0, 0)}


@needs_root
def test_what_a_makefile_starts_ends_with_it(shop):
    command = 'mkdir -p "$(BIN)"; setsid sleep 600 >/dev/null 2>&1 & echo $$! >"$(BIN)/pid"'
    pid = int(Path(with_command(shop, command).stdout.strip(), "bin/pid").read_text())
    assert not psutil.pid_exists(pid) or psutil.Process(pid).status() == psutil.STATUS_ZOMBIE


def test_a_link_out_of_the_tree_is_not_followed(shop):
    (shop.root / "private").write_text("mine")
    (shop.root / "private").chmod(0o600)
    command = f'mkdir -p "$(BIN)"; ln -s {shop.root}/private "$(BIN)/../source.zip"'
    assert "leads out of the source tree" in with_command(shop, command, status=1).stderr
    assert (shop.root / "private").read_text() == "mine"


def test_hard_links_within_the_tree_are_fine(shop):
    command = 'mkdir -p "$(BIN)"; echo zone >"$(BIN)/a"; ln "$(BIN)/a" "$(BIN)/b"'
    assert Path(with_command(shop, command).stdout.strip(), "bin/b").read_text() == "zone\n"


def test_no_later_build_starts_from_a_patched_tree(shop):
    shop.patch("p.patch", ASYNC, "return 1", "return 2")
    assert shop.answers("a=p.patch") == ["2 10"]
    assert shop.steps() == ["async.c"]
    assert ["return 1" in path.read_text(encoding="utf-8") for path in shop.cache.glob(f"objects/*/{ASYNC}")] == [True]


def test_a_tarball_is_not_built_from_a_folders_objects(shop):
    shop.build("stock")
    shop.steps()
    shop.build("stock", source=shop.tarball("pg.tar"))
    assert "configure" in shop.steps()


@pytest.mark.parametrize(
    ("folder", "mode"), [("cache", 0o777), ("cache", 0o1777), ("cache/builds", 0o757), (".", 0o777)]
)
def test_a_cache_that_others_can_write_is_refused(shop, folder, mode):
    shop.build("stock")
    (shop.root / folder).chmod(mode)
    message = shop.build("stock", status=1).stderr
    assert f"somebody else can write to {(shop.root / folder).resolve()}." in message and "PGDRILL_CACHE" in message


@needs_root
def test_a_cache_of_another_user_is_refused(shop):
    shop.cache.mkdir()
    shutil.chown(shop.cache, "nobody")
    assert "somebody else can write" in shop.build("stock", status=1).stderr


@needs_root
def test_an_unwritable_home_names_the_cache(shop):
    launcher = [*WITHOUT_ROOT, "env", "-u", "PGDRILL_CACHE", f"HOME={shop.root}"]
    done = pgdrill_process(
        "build", "stock", "--source", shop.source, launcher=launcher, env=shop.env, cwd="/", status=1
    )
    assert f"cannot make the cache {shop.root}/.cache/pgdrill" in done.stderr and "PGDRILL_CACHE" in done.stderr


def test_a_makefile_does_not_get_the_callers_variables(shop):
    done = with_command(shop, 'mkdir -p "$(BIN)"; env >"$(BIN)/env"', env={**shop.env, "CI_TOKEN": "hunter2"})
    variables = Path(done.stdout.strip(), "bin/env").read_text()
    assert "PATH=" in variables and "hunter2" not in variables
