"""A hook's instance with no Node is routine, unless it has one whose provider ID does not name it."""

from datetime import datetime

from nodetender.core.coverage import should_be_covered
from nodetender.core.model.objects import Node
from nodetender.core.model.observed import Instance
from nodetender.locate.fleet import Fleet, LiveCluster
from nodetender.locate.locator import Located


def seeming_node(
    fleet: Fleet, instance: Instance, cluster: LiveCluster | None, now: datetime
) -> Located | None:
    """Only a name ties it to the instance, which is enough to tell somebody and never enough to act."""

    def look_in(cluster: LiveCluster) -> Node | None:
        for name in dict.fromkeys(instance.node_names.values()):
            if (node := cluster.api.get(Node, name)) and not node.instance_id:
                policy = fleet.settings.policy_for(cluster.config, node.labels)
                return node if should_be_covered(node, policy, now) else None
        return None

    answers = fleet.ask([cluster] if cluster else list(fleet.clusters.values()), look_in)
    return next((Located(one, node) for one, node in answers if isinstance(node, Node)), None)
