"""A dry run records enough to be compared with another handler's week."""

from nodetender_cli.disruptions import dry_runs


def test_a_dry_run_records_what_would_have_become_of_each_pod(world):
    world.configure(policy={"mode": "dry-run"})
    instance, node = world.plain_node()
    pods = [
        world.pod(node, "web"),
        world.guarded_pod(node, "db"),
        world.pod(node, "agent", controller="DaemonSet"),
    ]
    world.wait(0)  # for the API server's cache

    world.warn(instance)
    world.wait(130)

    lines = [line | {"timestamp": world.now().isoformat()} for line in world.logged("decision")]
    [tried] = dry_runs(lines)
    fates = {one["pod"].partition("/")[2]: one["fate"] for one in tried.fates}
    assert fates == {"web": "evicted", "db": "deleted", "agent": "stays"}
    assert not any(map(world.is_going, pods))
