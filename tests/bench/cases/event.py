"""One warning in a warm container: its cost must grow with neither the cluster nor the fleet."""

from statistics import median

from tests.bench.figures import Timing, ratio

CLUSTERS, EVENTS = 50, 46


def by_cluster_size(rig):
    """One warning at 5,000 Nodes against 50"""
    large, small = sites = rig.site("large"), rig.site("small")
    timings = _in_turns(rig, *(([site.name], site.hosts[:EVENTS]) for site in sites))
    for site in sites:
        site.check_warned(site.hosts[:EVENTS])
    yield ratio(f"One warning at {len(large.hosts):,} Nodes against {len(small.hosts)}", *timings, 1.2)


def by_fleet_size(rig):
    """One warning with 50 clusters configured against one"""
    home, shared = rig.site("large"), rig.site("small").cluster
    # The others share one API server, which only the authenticator's way in allows.
    way_in = {"endpoint": shared.endpoint, "ca": shared.ca, "cluster_id": shared.name}
    others = [{"name": f"neighbour-{number}", **way_in} for number in range(CLUSTERS - 1)]
    warned = home.hosts[: 2 * EVENTS]
    timings = _in_turns(rig, ([*others, home.name], warned[:EVENTS]), ([home.name], warned[EVENTS:]))
    home.check_warned(warned)
    yield ratio(f"One warning with {CLUSTERS} clusters against one", *timings, 1.2)


def _in_turns(rig, one, other):
    """Each side is a container's clusters and the hosts to warn. Gives each side's timings by round.

    The sides take turns, event by event. A side's first host warms its container, and none is met twice.
    """
    with rig.probed(rig.consumer, *one[0]) as first, rig.probed(rig.consumer, *other[0]) as second:
        turns = zip(rig.aws.warnings(one[1]), rig.aws.warnings(other[1]), strict=True)
        timed = [(first.deliver([a]), second.deliver([b])) for a, b in turns][1:]
    sides = zip(*timed, strict=True)
    return [[_typical(side[at :: len(rig.rounds)]) for at in rig.rounds] for side in sides]


def _typical(timings):
    return Timing(median(one.seconds for one in timings), timings[-1].spent)
