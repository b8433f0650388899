import os
import subprocess

import pytest
from support.programs import system_prefix

from pgdrill.postgres.builds.provide import provide_builds
from pgdrill.postgres.builds.specs import parse_specs


@pytest.mark.server
def test_an_install_is_described():
    (spec,) = parse_specs([f"system={system_prefix()}"])
    assert not spec.needs_compiler
    (build,) = provide_builds([spec], None)
    assert build.bindir == system_prefix() / "bin"
    assert build.info.major == int(system_prefix().name)
    assert build.info.arch == os.uname().machine
    assert build.info.compiler.startswith("gcc") and build.info.assertions is False
    assert "-O2" in build.info.flags.split() and "-Wall" not in build.info.flags
    notes = subprocess.check_output(["readelf", "-n", build.bindir / "postgres"], text=True)
    assert f"Build ID: {build.info.build_id}\n" in notes


def script_prefix(shop, version):
    (shop.root / "pg/bin").mkdir(parents=True)
    for name in ("postgres", "initdb"):
        (shop.root / "pg/bin" / name).write_text(f"#!/bin/sh\necho 'postgres (PostgreSQL) {version}'\n")
        (shop.root / "pg/bin" / name).chmod(0o755)
    return shop.root / "pg"


def test_what_an_install_does_not_tell_is_unknown(shop):
    (build,) = provide_builds(parse_specs([f"x={script_prefix(shop, '19devel')}"]), None)
    assert (build.info.version, build.info.major) == ("19devel", 19)
    assert {build.info.flags, build.info.assertions, build.info.compiler, build.info.build_id} == {None}


def test_an_old_install_is_refused(shop):
    assert "needs 13 or later" in shop.build(f"x={script_prefix(shop, '12.4')}", status=1).stderr


@pytest.mark.skipif(os.geteuid() != 0, reason="only root runs servers as another user")
def test_a_closed_folder_is_named_with_the_fix(shop):
    prefix = script_prefix(shop, "17.0")
    shop.root.chmod(0o700)
    assert f"chmod o+x {shop.root}`" in shop.build(f"x={prefix}", status=1).stderr
    assert "PGDRILL_CACHE" in shop.build("stock", status=1).stderr
    assert shop.steps() == []
