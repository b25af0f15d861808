"""Finds the objects of the instance that a Node's name, a NodeClaim's name or an instance id stands for."""

from datetime import UTC, datetime

from nodetender.core.model.objects import Node, NodeClaim, instance_id_in
from nodetender.errors import Failure
from nodetender.locate.fleet import LiveCluster
from nodetender.locate.locator import Located
from nodetender_cli.session import CliSession


def locate(session: CliSession, name: str) -> tuple[str, Located]:
    """With the instance's id."""
    name = name.strip().lower()
    found = [one for one in session.in_each(lambda cluster: _in(cluster, name)).values() if one]
    if not found:
        raise Failure(f"found no Node, NodeClaim or instance {name!r} in {', '.join(session.fleet.clusters)}")
    if len(found) > 1:
        clusters = " and ".join(located.cluster.name for _, located in found)
        raise Failure(f"{name} is in {clusters}. Say which with --cluster.")
    return found[0]


def _in(cluster: LiveCluster, name: str) -> tuple[str, Located] | None:
    now, api = datetime.now(UTC), cluster.api
    # Any other name would not address one object.
    named = (api.get(Node, name) or api.get(NodeClaim, name)) if _is_a_name(name) else None
    if named and not named.instance_id:
        raise Failure(f"{cluster.name}: {name} has no EC2 instance's provider ID, so no event can touch it")
    if not (instance_id := named.instance_id if named else instance_id_in(name)):
        return None
    if not isinstance(named, Node):
        cluster.nodes.rescan(now, force=True)
    cluster.claims.rescan(now, force=True)
    node = named if isinstance(named, Node) else next(iter(cluster.nodes.get(instance_id)), None)
    claims = tuple(cluster.claims.get(instance_id))
    return (instance_id, Located(cluster, node, claims)) if node or claims else None


def _is_a_name(name: str) -> bool:
    return name[:1].isalnum() and len(name) <= 253 and not {"/", "%"} & set(name)
