"""The demo's verdict is earned. Its full run is in `tests/infra/test_install.py`."""

import json
import subprocess
import sys
from pathlib import Path

WITHOUT_RIGHTS = """
import sys
from dataclasses import replace
from nodetender_cli import demo, main
from nodetender_local.waiting import wait_for
from tests.equipment.old_rights import go_back_to_the_first_rbac, may

spot, compare = demo.SCENES[0], demo.outage.compare

def compare_without_the_right_to_replace(world):
    go_back_to_the_first_rbac(world.stack.clusters["demo"])
    return compare(world)

def play_without_rights(world, node):
    cluster = world.stack.clusters["demo"]
    cluster.delete("/apis/rbac.authorization.k8s.io/v1/clusterrolebindings/nodetender")
    wait_for(lambda: not may(cluster, "patch", "nodes"))
    demo.world.PATIENCE_SECONDS = 1
    spot.play(world, node)

demo.outage.compare = compare_without_the_right_to_replace
demo.SCENES = [replace(spot, play=play_without_rights)]
sys.exit(main.main(["demo", "--json"]))
"""


def test_the_demo_fails_when_the_function_cannot_do_its_work():
    root = Path(__file__).parents[2]
    done = subprocess.run([sys.executable, "-c", WITHOUT_RIGHTS], capture_output=True, text=True, cwd=root)

    assert done.returncode == 1
    assert "nodetender: the demo went wrong. spot: expected that web and db move" in done.stderr
    assert "tended: it had no endpoint" in done.stderr
    told = json.loads(done.stdout)
    assert told["after"] == told["before"]
