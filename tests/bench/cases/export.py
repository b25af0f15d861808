"""Writing the stack as files."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.bench.figures import Timing, check, ratio

FEW, MANY = 5, 50


def measure(rig):
    """`nodetender export` for 50 clusters against 5"""
    many, few = zip(*((_export(MANY), _export(FEW)) for _ in rig.rounds), strict=True)
    yield ratio(f"`export` for {MANY} clusters against {FEW}", many, few, MANY / FEW)


def _export(count):
    overrides = [{"match": {"team": f"team-{n}"}, "policy": {"rebalance": "drain"}} for n in range(10)]
    clusters = [{"name": f"c{number}", "overrides": overrides} for number in range(count)]
    environment = {name: value for name, value in os.environ.items() if not name.startswith("AWS_")}
    with TemporaryDirectory() as folder:
        Path(folder, "nodetender.yaml").write_text(json.dumps({"clusters": clusters}))
        began = time.monotonic()
        done = subprocess.run(
            [Path(sys.executable).with_name("nodetender"), "export", "out"],
            cwd=folder,
            env=environment | {"AWS_EC2_METADATA_DISABLED": "true"},
            capture_output=True,
            text=True,
            check=False,
        )
        seconds = time.monotonic() - began
        check(done.returncode == 0, done.stderr[-1000:])
        resources = json.loads(Path(folder, "out/template.json").read_bytes())["Resources"].values()
    reached = {
        one["Properties"]["ClusterName"] for one in resources if one["Type"] == "AWS::EKS::AccessEntry"
    }
    check(reached == {one["name"] for one in clusters}, "a cluster has no access entry")
    return Timing(seconds)
