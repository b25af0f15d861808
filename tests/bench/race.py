"""One side of a race: new containers, warmed on other Nodes, and then the warnings that count."""

from contextlib import contextmanager


def split(rig, site, count):
    """The hosts that warm the containers, and those that count. No container meets an instance twice."""
    batch = min(count, rig.warnings.batch_size)
    warming = batch * _containers(rig, count)
    return site.hosts[:warming], site.hosts[warming : warming + count]


@contextmanager
def run(rig, site, function, messages, writes, sides, added_seconds=0):
    """`messages` and `writes` each take hosts, and `sides` is from `split`. Gives what `timed` does."""
    warming, warned = sides
    with function:
        function.warm_up_with(messages(warming), writes(warming), _containers(rig, len(warned)))
        function.added_seconds = added_seconds
        with function.timed(site, messages(warned)) as until:
            yield until


def _containers(rig, count):
    return 1 if count == 1 else rig.warnings.concurrency
