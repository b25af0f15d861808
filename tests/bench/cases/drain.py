"""From the warnings until every pod has been told to stop."""

import time
from collections import Counter
from functools import partial

from tests.bench import floors, race
from tests.bench.figures import Figure, ratio

LONE_PODS = 20
STORM_NODES, STORM_PODS = 100, 10
FEW, MANY = 10, 110  # the most that a kubelet takes by default
AFTERMATH_SECONDS = 3  # in which later passes could evict a pod again


def lone_warning(rig):
    """One warning with 20 pods, against one cordon and then 20 evictions side by side"""
    ours, floor, _ = _against_the_floor(rig, 1, LONE_PODS, aftermath_seconds=0)
    yield ratio(f"A lone warning, until its {LONE_PODS} pods are evicted", ours, floor, 3)


def storm(rig):
    """100 warnings of 10 pods among 500 Nodes, against the bare cordons and evictions"""
    count = rig.scaled(STORM_NODES)
    ours, floor, twice = _against_the_floor(rig, count, STORM_PODS, AFTERMATH_SECONDS)
    yield ratio(f"{count} warnings, until their {count * STORM_PODS:,} pods are evicted", ours, floor, 1.2)
    yield Figure("Pods evicted twice meanwhile", "%", twice, 1)


def slow_server(rig):
    """With 1 s added to every call, a Node of 110 pods against one of 10"""
    site = rig.site("small")
    warming, *warned = site.hosts[:3]
    timings = {host: [] for host in warned}
    with site.with_pods({warming: FEW}, {warned[0]: MANY}, {warned[1]: FEW}):
        for _ in rig.rounds:
            for host in warned:
                consumer, sides = rig.probed(rig.consumer, site.name), ([warming], [host])
                with race.run(rig, site, consumer, rig.aws.warnings, site.evictions, sides, 1) as until:
                    timings[host].append(until(site.evictions([host])))
                _check_and_restore(site, [warming, host])
    yield ratio(f"With 1 s added to every call, {MANY} pods evicted against {FEW}", *timings.values(), 3)


def _against_the_floor(rig, count, pods_each, aftermath_seconds):
    site = rig.site("medium")
    sides = warming, warned = race.split(rig, site, count)
    ours, floor, twice = [], [], []
    with site.with_pods(dict.fromkeys(warming, pods_each), dict.fromkeys(warned, pods_each)):
        evictions = site.evictions(warned)
        for _ in rig.rounds:
            consumer = rig.probed(rig.consumer, site.name)
            with race.run(rig, site, consumer, rig.aws.warnings, site.evictions, sides) as until:
                ours.append(until(evictions))
                time.sleep(aftermath_seconds)
            sent = Counter((call.method, call.path) for one in consumer.invocations for call in one.calls)
            twice.append(100 * sum(sent[eviction] > 1 for eviction in evictions) / len(evictions))
            messages = partial(floors.drains, site, as_left=_check_and_restore(site, warming + warned))

            client = floors.minimal_client(rig, site)
            with race.run(rig, site, client, messages, site.evictions, sides) as until:
                floor.append(until(evictions))
            _check_and_restore(site, warming + warned)
    return ours, floor, twice


def _check_and_restore(site, warned):
    as_left = site.check_warned(warned)
    site.check_evicted(warned)
    site.restore()
    return as_left
