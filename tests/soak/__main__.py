"""Plays a fleet's bad day through the real bundle while things break, and checks the promises.

The seed fixes what happens to each instance, what becomes of each event, and the order of the faults.
How they interleave is up to the machine.
"""

import argparse
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from random import Random

from nodetender.settings import Settings
from nodetender_local.lambdas.loops import Loops
from nodetender_local.stack import LocalStack
from nodetender_local.waiting import wait_for
from tests.soak import stories
from tests.soak.bystanders import Bystanders
from tests.soak.faults import Faults
from tests.soak.ledger import Ledger
from tests.soak.memory import Memory
from tests.soak.post import Post
from tests.soak.sickness import Sickness
from tests.soak.watch import Watch

CLUSTERS = ["red", "green", "blue"]
BUDGET = 2
EVENTS_PER_STORY = 30
# EC2 is asked about a state change that it does not bear out for two minutes, so the queues take that long.
SETTLING_SECONDS = 300


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.soak", description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--events", type=int, default=10_000, help="at least this many are delivered")
    parser.add_argument("--seconds", type=int, default=180, help="the time that they are spread over")
    options = parser.parse_args()

    policy = {"budget": BUDGET, "rebalance_min_age": 0, "rebalance_hold": "30s"}
    overrides = [{"match": stories.REBALANCED, "policy": {"rebalance": "drain"}}]
    settings = Settings(policy=policy, clusters=[{"name": one, "overrides": overrides} for one in CLUSTERS])
    began = time.monotonic()
    with (
        LocalStack(settings, pollers=False, schedules=False, sweep_every_seconds=15) as stack,
        Sickness(stack, Random(f"{options.seed} sickness"), behind_a_proxy="green") as sickness,
    ):
        figures, breaches = soak(stack, sickness, options.seed, options.events, options.seconds)

    print(f"\nseed {options.seed}, {len(CLUSTERS)} clusters, {time.monotonic() - began:.0f} s")
    for name, figure in figures.items():
        print(f"{name:<10}{figure}")
    for breach in breaches[:40]:
        print(f"BREACH    {breach}")
    print(f"{len(breaches)} breaches" if breaches else "Every promise held.")
    return bool(breaches)


def soak(stack, sickness, seed, events, seconds):
    def random(part):
        return Random(f"{seed} {part}")

    print("Filling the clusters...", flush=True)
    post, ledger, memory = Post(stack, seed), Ledger(stack), Memory(stack.consumer)
    watches = [Watch(cluster, BUDGET) for cluster in stack.clusters.values()]
    cast = [
        stories.Story(stack, post, sickness, plot, random(n).choice(watches), random(f"story {n}"), n)
        for n in range(events // EVENTS_PER_STORY)
        for plot in [stories.PLOTS[n % len(stories.PLOTS)]]
    ]
    bystanders = Bystanders(stack, post, random("bystanders"))
    faults = Faults(stack, random("faults"), sickness)

    print(f"Sending events and breaking things for {seconds} s...", flush=True)
    background = Loops([post.deliver, memory.sample, *(step for watch in watches for step in watch.steps)])
    background.start()
    stack.pollers.start()
    stack.schedules.start()
    with ThreadPoolExecutor(len(cast) + len(faults.lanes)) as threads:
        playing = [threads.submit(story.play, within_seconds=seconds * 0.8) for story in cast]
        breaking = [threads.submit(lane, seconds) for lane in faults.lanes]
        bystanders.chatter(events, seconds)
        for job in breaking:
            job.result()
        print("Letting it settle...", flush=True)
        breaches = [breach for job in playing for breach in job.result()]

    settle(stack, post, ledger, watches)

    breaches += [one for part in (ledger, *watches, bystanders, memory, faults) for one in part.breaches()]
    released = sum(len(watch.released) for watch in watches)
    breaches += [] if released else ["the run proves too little: no pod was released"]
    margins = [story.margin_seconds for story in cast if story.margin_seconds is not None]
    plots = Counter(story.plot.__name__ for story in cast)
    figures = {
        "events": post.figures(),
        "messages": ledger.figures(),
        "nodes": f"{len(cast)} disrupted ({', '.join(f'{n} {plot}' for plot, n in plots.items())}); "
        + bystanders.figures(),
        "pods": f"{len(margins)} warned, the last told {min(margins, default=0):.0f} s before its deadline; "
        f"{released} released",
        "budget": f"{BUDGET} a cluster; " + "; ".join(watch.figures() for watch in watches),
        "faults": faults.figures(),
        "memory": memory.figures(),
    }
    return figures, breaches


def settle(stack, post, ledger, watches):
    """Ends when all is quiet or the time is up. What is wrong then is for the checks to say."""

    def is_quiet():
        time.sleep(2)
        if post.waiting or any(one for watch in watches for one in watch.unsettled()):
            return False
        ledger.hurry()
        return not ledger.backlog()

    with suppress(TimeoutError):
        wait_for(is_quiet, timeout_seconds=SETTLING_SECONDS)
    stack.schedules.stop()
    with suppress(TimeoutError):  # for what the schedules sent last
        wait_for(lambda: not ledger.backlog())
    stack.pollers.stop()


if __name__ == "__main__":
    sys.exit(main())
