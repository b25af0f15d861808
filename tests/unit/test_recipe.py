"""The architecture's recipe for a new kind of event is true."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import nodetender

ROOT = Path(__file__).parents[2]
(RECIPE,) = re.findall(r"```diff\n(.*?)```", (ROOT / "docs/architecture.md").read_text(), re.DOTALL)
TRY_IT = """
import json
from nodetender.core.events import parse, patterns
from tests.unit.builders import INSTANCE, MINUTE, NOON, a_pod
from tests.unit.world import SCOPE, World

event = {"source": "aws.ec2", "detail-type": "EC2 Instance Migration Warning", "time": NOON.isoformat()}
world = World(pods=[a_pod("web")])
world.deliver(parse(json.dumps(event | {"detail": {"instance-id": INSTANCE}}), SCOPE).requests[0])
world.wait(MINUTE)
routed = event["detail-type"] in patterns(urgent=True)["Interruptions"]["detail-type"]
print(routed, world.events[0], *world.reports)
"""


def follow(tmp_path, leaving_out=None):
    package = shutil.copytree(Path(nodetender.__file__).parent, tmp_path / "nodetender")
    for name, changes in re.findall(r"^--- (\S+)\n((?:[ +].*\n)+)", RECIPE, re.MULTILINE):
        path = package / "core" / name
        for line, added in re.findall(r"^ (.*\n)((?:\+.*\n)+)", changes, re.MULTILINE):
            assert path.read_text().count(line) == 1
            if not (leaving_out and leaving_out in added):
                path.write_text(path.read_text().replace(line, line + re.sub(r"(?m)^\+", "", added)))
    command = [sys.executable, "-c", f"import sys; sys.path[:0] = {[str(tmp_path), str(ROOT)]}{TRY_IT}"]
    return subprocess.run(command, capture_output=True, text=True)


def test_three_files_make_a_new_event_reach_its_queue_and_drain_a_node(tmp_path):
    done = follow(tmp_path)

    assert RECIPE.count("--- ") == 3
    assert done.stdout.split() == ["True", "InstanceMigrating", "started", "drained"], done.stderr


@pytest.mark.parametrize(("left_out", "missing"), [("Row(", "no row"), (": _warning", "no rule")])
def test_a_missing_row_or_rule_fails_at_import(tmp_path, left_out, missing):
    assert f"{missing} for migration" in follow(tmp_path, left_out).stderr
