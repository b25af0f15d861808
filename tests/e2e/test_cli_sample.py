"""`local --sample`, as a newcomer would try it."""

import subprocess
import sys
from pathlib import Path

from nodetender_local.waiting import wait_for
from tests.e2e.programs import shell


def test_the_event_that_it_prints_cordons_a_sample_node(tmp_path):
    nodetender, env_file = Path(sys.executable).with_name("nodetender"), tmp_path / "local.env"
    command = [nodetender, "local", "--sample", "--env-file", env_file]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, cwd=tmp_path) as local:
        try:
            assert any(line.startswith("Ready.") for line in local.stderr)
            use, put, explain = (local.stderr.readline().strip() for _ in range(3))

            def run(line):
                return shell(f"{use}; PATH={nodetender.parent}:$PATH; {line}", {"HOME": str(tmp_path)})

            sent = shell(f"{use}; {put}", {"HOME": str(tmp_path)})
            assert sent.returncode == 0, sent.stderr
            wait_for(lambda: "cordon" in run(explain).stdout, "the cordon", 120)
        finally:
            local.terminate()
