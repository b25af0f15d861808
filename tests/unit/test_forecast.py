"""`nodetender plan --event`, on Nodes with a past that the local stack cannot give them."""

import pytest

from nodetender.core.forecast import forecast
from nodetender.core.model.kinds import Kind
from nodetender.core.model.mark import Addition
from nodetender.core.model.observed import Instance, Observed
from nodetender.core.model.policy import Policy
from tests.unit.builders import DAY, INSTANCE, LONG_AGO, NOON, state_change
from tests.unit.world import World


@pytest.mark.parametrize("state", [Kind.STOPPED, Kind.TERMINATED])
def test_a_node_that_once_flapped_would_be_fenced(state):
    world = World()
    world.node_turns(ready=False)
    world.node_turns(ready=True)
    observed = Observed(Instance(INSTANCE, state, LONG_AGO), world.node)

    first, *_ = forecast(INSTANCE, [state_change(state, NOON + DAY)], observed, Policy(), NOON + DAY).passes

    assert Addition.FENCE in first.result.writes[0].adds
