"""`nodetender plan --event`, on Nodes with a past that the local stack cannot give them."""

import pytest

from nodetender.core.model.notices import Kind
from nodetender.core.model.observed import Instance, Observed
from nodetender.core.model.policy import Policy
from nodetender.core.model.requests import Request
from nodetender_cli.plan.event import _notice
from nodetender_cli.plan.rehearsal import rehearse
from tests.unit.builders import DAY, INSTANCE, LONG_AGO, NOON
from tests.unit.world import World


@pytest.mark.parametrize("state", [Kind.STOPPED, Kind.TERMINATED])
def test_a_node_that_once_flapped_would_be_fenced(state):
    world = World()
    world.node_turns(ready=False)
    world.node_turns(ready=True)
    look = Request.about(INSTANCE, notices=(_notice(state, NOON + DAY),))
    observed = Observed(Instance(INSTANCE, state, LONG_AGO), world.node)

    first, *_ = rehearse(look, observed, Policy(), [], {}, NOON + DAY)

    assert "fence" in str(first.decision.writes[0])
