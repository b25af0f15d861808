"""A Spot pool goes all at once."""

from functools import partial

from tests.bench import floors, race
from tests.bench.figures import Figure, ratio

WARNINGS, PODS_EACH = 1000, 10
FAR_SECONDS = 0.005
FUNCTION_MEGABYTES = 256


def of_nodes(rig):
    """1,000 warnings on 5,000 Nodes, until all are cordoned"""
    site = rig.site("large")
    sides = warming, warned = race.split(rig, site, rig.scaled(WARNINGS))
    ours, floor = [], []
    for _ in rig.rounds:
        consumer = rig.probed(rig.consumer, site.name)
        with race.run(rig, site, consumer, rig.aws.warnings, _cordons, sides) as until:
            ours.append(until(_cordons(warned)))
        messages = partial(floors.drains, site, as_left=site.check_warned(warming + warned))
        site.restore()

        with race.run(rig, site, floors.minimal_client(rig, site), messages, _cordons, sides) as until:
            floor.append(until(_cordons(warned)))
        site.check_warned(warming + warned)
        site.restore()
    yield ratio(f"{len(warned):,} of {len(site.hosts):,} Nodes cordoned", ours, floor, 2)


def of_claims(rig):
    """1,000 warnings on 5,000 NodeClaims, 5 ms away, until all deletes are accepted"""
    site = rig.site("karpenter")
    sides = warming, warned = race.split(rig, site, rig.scaled(WARNINGS))
    floor, deleted, cordoned = [], [], []
    for _ in rig.rounds:
        consumer = rig.probed(rig.consumer, site.name, policy={"replace_first": False})
        with race.run(rig, site, consumer, rig.aws.warnings, _both, sides, FAR_SECONDS) as until:
            deleted.append(until(_deletes(warned)))
            cordoned.append(until(_cordons(warned)))
        site.check_warned(warming + warned)
        site.restore()

        client, messages = floors.minimal_client(rig, site), partial(floors.claim_deletes, site)
        with race.run(rig, site, client, messages, _deletes, sides, FAR_SECONDS) as until:
            floor.append(until(_deletes(warned)))
        site.check_claims_deleted(warming + warned)
        site.restore()
    name = f"{len(warned):,} of {len(site.hosts):,} NodeClaims deleted"
    yield ratio(f"{name}, with `replace_first: false`", deleted, floor, 1.5)
    yield ratio("The same, until their Nodes are cordoned too", cordoned, floor)

    with site.with_pods(dict.fromkeys(warming, PODS_EACH), dict.fromkeys(warned, PODS_EACH)):
        deleted, peaks = zip(*(_claims_by_default(rig, site, sides) for _ in rig.rounds), strict=True)
    yield ratio(f"{name}, by default, with {PODS_EACH} pods each", deleted, floor)
    yield Figure("Peak memory of the consumer meanwhile", "MB", peaks, FUNCTION_MEGABYTES)


def _claims_by_default(rig, site, sides):
    """It ends with the deletes. No Karpenter runs here, so nodetender would go on to drain in its place."""
    warming, warned = sides
    consumer = rig.probed(rig.consumer, site.name)
    with race.run(rig, site, consumer, rig.aws.warnings, _deletes, sides, FAR_SECONDS) as until:
        measured = until(_deletes(warned)), consumer.peak_megabytes
    site.check_claims_deleted(warming + warned)
    site.restore()
    return measured


def _both(warned):
    return _deletes(warned) + _cordons(warned)


def _cordons(warned):
    return [host.cordon for host in warned]


def _deletes(warned):
    return [host.claim_delete for host in warned]
