"""`history`, on the log that the real consumer writes."""

import json
from dataclasses import asdict
from datetime import UTC, datetime, timedelta

from nodetender.core.forecast import Fate, How
from nodetender_local import builders, events
from tests.e2e.cli import guarded_pods, join, look_until, name_of, new_namespace, nodetender, operated_stack  # noqa: F401


def history(*arguments):
    done = nodetender("history", "--json", *arguments)
    assert done.status == 0, done.err
    return done.json["disruptions"]


def results(pool, *arguments):
    return {one["instance"]: (one["reason"], one["result"]) for one in history("--pool", pool, *arguments)}


def test_each_disruption_is_one_line_and_the_summary_adds_them_up(stack, red):
    pool, namespace = builders.unique("pool"), new_namespace(red)
    (done, free), (held, guarded) = (
        join(stack, red, labels={"karpenter.sh/nodepool": pool}) for _ in range(2)
    )
    red.create(builders.pod(name_of(free), "web", namespace))
    guarded_pods(red, guarded, namespace, "db")
    stack.put(events.spot_warning(done.id), events.spot_warning(done.id), events.maintenance(held.id))
    look_until(stack, lambda: results(pool, "--result", "drained") and held.id in results(pool))

    assert results(pool) == {done.id: ("spot", "drained"), held.id: ("retirement", "under-way")}
    assert results(pool, "--result", "Under Way").keys() == {held.id}
    assert results(pool, "--reason", "spot,hook").keys() == {done.id}
    assert results(pool, "--cluster", "blue") == {}
    lines = nodetender("history", "--pool", pool).out.splitlines()
    assert len(lines) == 8
    assert lines[4] == f"Disruptions in the last 7d, node_pool {pool}: 2"
    assert set(lines[5:]) == {"- spot: 1 drained", "- retirement: 1 under-way", "Pods: 1 evicted"}
    assert "No disruption has the reason sopt" in nodetender("history", "--reason", "sopt").err


def write(stack, ago, **line):
    time = datetime.now(UTC) - timedelta(minutes=ago)
    stack.consumer.log.write(json.dumps({"timestamp": time.isoformat(), **line}))


def test_a_dry_run_that_the_sweep_repeats_is_one_line(stack):
    where = {"instance": builders.Instance().id, "cluster": builders.unique("c"), "node": "a"}
    for ago, kind in (
        (300, "retirement"),
        (299, "retirement"),
        (298, "spot"),
        (296, "terminated"),
        (5, "spot"),
    ):
        write(
            stack, ago, message="decision", rule=f"{kind}/plain", outcome="dry-run", mode="dry-run", **where
        )

    found = history("--cluster", where["cluster"])

    assert [(one["reason"], one["result"]) for one in found] == [
        (reason, "dry-run") for reason in ("retirement", "spot", "spot")
    ]


def test_a_start_with_no_outcome_is_not_under_way_for_ever_and_an_outcome_needs_no_start(stack):
    about = {"cluster": builders.unique("c"), "reason": "rebalance", "capacity_type": "spot"}
    vanished, older = builders.Instance().id, builders.Instance().id
    write(stack, 3, message="started", instance=vanished, **about)
    write(stack, 2, message="decision", instance=vanished, rule="none", outcome="foreign")
    write(
        stack,
        1,
        message="outcome",
        instance=older,
        result="drained",
        evicted=2,
        deleted=[],
        blocked={},
        **about,
    )

    found = history("--cluster", about["cluster"])

    assert [(one["result"], one["seconds"]) for one in found] == [("no-outcome", None), ("drained", None)]


def test_a_dry_run_says_what_would_have_become_of_each_pod(stack):
    where = {"instance": builders.Instance().id, "cluster": builders.unique("c"), "node": "a"}
    fates = [
        asdict(Fate("shop/web", How.EVICTED, "", replaced_first=True)),
        asdict(Fate(pod := f"shop/{builders.unique('db')}", How.DELETED, "")),
    ]
    write(
        stack,
        1,
        message="decision",
        rule="spot/plain",
        outcome="dry-run",
        mode="dry-run",
        why="",
        fates=fates,
        **where,
    )

    assert history("--cluster", where["cluster"])[0]["fates"] == fates
    shown = nodetender("history", "--cluster", where["cluster"]).out
    assert "Pods: 1 would be replaced first, 1 would be deleted" in shown
    assert [story["instance"] for story in nodetender("explain", pod, "--json").json] == [where["instance"]]
