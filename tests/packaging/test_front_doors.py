"""`analyze` and `collect.sh`, in a copy of the checkout whose project is a stand-in that installs without a network."""

import os
import shutil
import subprocess

import pytest
from support.programs import ROOT

BACKEND = """
import pathlib, zipfile

def build_editable(wheel_directory, *_, **__):
    with zipfile.ZipFile(pathlib.Path(wheel_directory, "pgdrill-1-py3-none-any.whl"), "w") as wheel:
        wheel.writestr("echo.py", "import sys\\ndef main(): print(sys.argv[1:]); return 3")
        wheel.writestr("pgdrill-1.dist-info/METADATA", "Metadata-Version: 2.1\\nName: pgdrill\\nVersion: 1\\n")
        wheel.writestr("pgdrill-1.dist-info/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n")
        wheel.writestr("pgdrill-1.dist-info/entry_points.txt", "[console_scripts]\\npgdrill = echo:main\\n")
        wheel.writestr("pgdrill-1.dist-info/RECORD", "")
    return "pgdrill-1-py3-none-any.whl"
"""


@pytest.fixture
def checkout(tmp_path):
    root = tmp_path / "my checkout"
    root.mkdir()
    for script in ("analyze", "collect.sh"):
        shutil.copy(ROOT / script, root)
    (root / "backend.py").write_text(BACKEND)
    (root / "constraints.txt").touch()
    (root / "pyproject.toml").write_text('[build-system]\nrequires=[]\nbuild-backend="backend"\nbackend-path=["."]\n')
    return root


def call(*argv):
    env = {**os.environ, "PIP_NO_INDEX": "1"}
    return subprocess.run(argv, capture_output=True, text=True, cwd="/", umask=0o077, env=env, timeout=300)


def test_a_failed_set_up_is_tried_again_and_a_finished_one_is_not(checkout):
    if os.geteuid() == 0:
        os.chown(checkout, 4321, 4321)
    (checkout / "backend.py").write_text("raise SystemExit(1)")
    failed = call(checkout / "analyze", "summary")
    assert failed.returncode == 1
    assert "pip could not install" in failed.stderr

    (checkout / "backend.py").write_text(BACKEND)
    first = call(checkout / "collect.sh", "--yes", "a b", "*")
    assert (first.returncode, first.stdout) == (3, "['collect', '--yes', 'a b', '*']\n"), first.stderr
    script = (checkout / ".venv/bin/pgdrill").stat()
    assert (script.st_uid, script.st_mode & 0o777) == (checkout.stat().st_uid, 0o755)

    again = call(checkout / "analyze", "summary")
    assert (again.stdout, again.stderr) == ("['summary']\n", "")


def test_somebodys_own_venv_is_used_as_it_is_even_through_a_link(checkout, tmp_path):
    (checkout / ".venv/bin").mkdir(parents=True)
    for name in ("pgdrill", "python"):
        (checkout / ".venv/bin" / name).symlink_to(shutil.which("echo"))
    (tmp_path / "link").symlink_to(checkout / "collect.sh")
    done = call(tmp_path / "link", "1x1")
    assert (done.stdout, done.stderr) == ("collect 1x1\n", "")
    assert [path.name for path in (checkout / ".venv").iterdir()] == ["bin"]
