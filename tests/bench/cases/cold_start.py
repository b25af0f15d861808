"""A new container."""

import time

from tests.bench.figures import Figure


def measure(rig):
    """From a new process until the consumer is loaded, and until its first cordon"""
    site = rig.site("small")
    warned = site.hosts[: 1 + len(rig.rounds)]
    loaded, cordoned = [], []
    for host, warning in zip(warned, rig.aws.warnings(warned), strict=True):
        with rig.probed(rig.consumer, site.name) as consumer:
            began = time.monotonic()
            consumer.warm_up()
            loaded.append(time.monotonic() - began)
            consumer.deliver([warning])
            cordoned.append(consumer.wait_for([host.cordon]) - began)
    site.check_warned(warned)
    # The first start fills the page cache, and compiles what the interpreter came without.
    yield Figure("Cold start", "s", loaded[1:], 1)
    yield Figure("From a new container to its first cordon", "s", cordoned[1:])
