"""The instrument in docs/architecture.md takes one folder and one line, and then serves a whole run."""

import json
import os
import re
import shutil

import pytest
from support.programs import ROOT, pgdrill_process, system_prefix


@pytest.mark.server
def test_the_example_gets_a_pass_a_json_key_and_a_table(tmp_path):
    package = shutil.copytree(ROOT / "src" / "pgdrill", tmp_path / "pgdrill")
    [code] = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "architecture.md").read_text(), re.DOTALL)
    folder, registry = package / "instruments" / "faults", package / "instruments" / "registry.py"
    folder.mkdir()
    (folder / "__init__.py").touch()
    (folder / "instrument.py").write_text(code)
    registry.write_text(registry.read_text().replace("_FOLDERS = (", '_FOLDERS = ("faults", '))

    run, scenario = tmp_path / "run", tmp_path / "reconnecting.sh"
    scenario.write_text('listeners 1\nmeasure pgbench -n -C -f "$SQL/notify_channel_1.sql"\n')
    options = ["--build", f"stock={system_prefix()}", "--passes", "faults", "--quick", "--out", run]
    pgdrill_process("collect", scenario, *options, env=os.environ | {"PYTHONPATH": str(tmp_path)})
    [result] = json.loads((run / "summary.json").read_text())["results"]
    assert result["page_faults"] > 50, "each NOTIFY has a new backend, whose faults count although it has exited"
    assert all("Page faults per NOTIFY" in (run / name).read_text() for name in ("summary.txt", "report.html"))
