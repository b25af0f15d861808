"""`nodetender demo`: EC2 events go through the real stack and bundle, and change a real cluster."""

import re
from argparse import Namespace
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import UTC, datetime

from nodetender.errors import Failure
from nodetender.settings import Settings
from nodetender_cli import terminal
from nodetender_cli.demo import outage
from nodetender_cli.demo.outage import DRAINED, START_SECONDS, TENDED, Outage
from nodetender_cli.demo.scenes import SCENES, Scene
from nodetender_cli.demo.world import CLUSTER, HEALTHY, Row, World
from nodetender_cli.timeline import Step, timeline
from nodetender_local.kube.client import ApiError
from nodetender_local.lambdas.container import FunctionError
from nodetender_local.stack import LocalStack

WIDTH = 100


@dataclass(frozen=True)
class Played:
    node: str
    title: str
    steps: list[Step]
    problem: str | None


def run(arguments: Namespace) -> bool:
    with ExitStack() as ending:
        # No spinner here: a first run shows its downloads' own progress.
        terminal.note("Starting Kubernetes, a stand-in for AWS and the Lambda functions on this machine ...")
        settings = Settings.model_validate({"clusters": [CLUSTER], "policy": {"load_balancer_wait": "5s"}})
        world = World(ending.enter_context(LocalStack(settings, schedules=False)))
        outages = outage.compare(world)
        if not arguments.json:
            _show_outages(outages)
        before, began = world.snapshot(), datetime.now(UTC)
        if not arguments.json:
            _show_cluster("Before", before, "node", "kind", "instance", "state")

        threads = ThreadPoolExecutor(len(SCENES))
        ending.callback(threads.shutdown, wait=False)  # after Ctrl-C, the scenes end with the stack
        played = []
        for scene in threads.map(lambda scene: _play(scene, world), SCENES):
            played.append(scene)
            if not arguments.json:
                _show_scene(scene, began)
        after, untouched = world.snapshot(), world.healthy_is_untouched()

    problems = [f"{scene.node}: {scene.problem}" for scene in played if scene.problem]
    problems += [f"{TENDED}: it had no endpoint" for one in outages if one.service == TENDED and one.seconds]
    problems += [] if untouched else [f"{HEALTHY}: its Node was written to"]
    if arguments.json:
        terminal.as_json(
            {"outages": outages, "before": before, "scenes": played, "after": after, "problems": problems}
        )
    else:
        _show_cluster("After", after, "node", "instance", "state")
        terminal.say()
    if problems:
        raise Failure(f"the demo went wrong. {'; '.join(problems)}")
    if not arguments.json:
        terminal.say(
            terminal.text(f"All as expected, and nothing was written to the Node {HEALTHY}.", "green")
        )
    return True


def _play(scene: Scene, world: World) -> Played:
    problem = None
    try:
        scene.play(world, scene.node)
    except (Failure, ApiError, FunctionError) as error:
        problem = str(error)
    return Played(scene.node, scene.title, timeline(world.log(scene.node)), problem)


def _show_outages(outages: list[Outage]) -> None:
    terminal.say()
    title = f"A service of one replica, which takes {START_SECONDS} s to start, loses its Node"
    terminal.say(terminal.text(title, "bold"))
    how = {TENDED: "a Spot warning, with nodetender", DRAINED: "a plain drain: cordon and evict"}
    rows = (
        (
            how[one.service],
            f"{one.old_pod_left:.1f} s",
            f"{one.replacement_ready:.1f} s",
            terminal.text(f"{one.seconds:.1f} s", "bold red" if one.seconds else "bold green"),
        )
        for one in outages
    )
    terminal.table(rows, ["BY", "OLD POD GONE AT", "NEW POD READY AT", "OUTAGE"], indent=2, width=WIDTH)


def _show_cluster(heading: str, rows: list[Row], *columns: str) -> None:
    terminal.say()
    terminal.say(terminal.text(heading, "bold"))
    cells = ([*(getattr(row, name) for name in columns), _briefly(" ".join(row.pods))] for row in rows)
    terminal.table(cells, [*map(str.upper, columns), "PODS"], indent=2, width=WIDTH)


def _show_scene(scene: Played, began: datetime) -> None:
    terminal.say()
    terminal.say(terminal.text(scene.node, "bold cyan"), ": ", terminal.text(scene.title, "bold"))
    # Passes that only wait are left out, and so is an outcome that only repeats the pass before it.
    steps = [step for step in scene.steps if step.did not in ("", "fenced")] or scene.steps
    rows, said = [], {"outcome"}
    for step in steps:
        did = terminal.text(_briefly(step.did) or "nothing", "green" if step.why == "outcome" else "")
        if step.why not in said and step.line["rule"] != "machine":
            did += terminal.text(f" ({_briefly(step.why)})", "dim")
        said.add(step.why)
        rows.append((terminal.text(f"{(step.time - began).total_seconds():4.1f} s", "dim"), did))
    terminal.table(rows, indent=2, width=WIDTH)


def _briefly(words: str) -> str:
    """Without the namespace, the hash in the name of a Deployment's pod, and dates."""
    return re.sub(r"default/|(?<=web-)\w+-| on \S+ \S+ UTC", "", words)
