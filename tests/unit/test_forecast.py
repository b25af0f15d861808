"""`nodetender plan --event`, on Nodes with a past that the local stack cannot give them."""

import pytest

from nodetender.core.forecast import How, forecast
from nodetender.core.model.kinds import Kind
from nodetender.core.model.mark import Addition
from nodetender.core.model.observed import Instance, Observed
from nodetender.core.model.policy import Policy
from tests.unit.builders import (
    DAY,
    INSTANCE,
    LONG_AGO,
    NOON,
    SECOND,
    a_node,
    a_pdb,
    a_pod,
    state_change,
    warning,
)
from tests.unit.world import World


@pytest.mark.parametrize("state", [Kind.STOPPED, Kind.TERMINATED])
def test_a_node_that_once_flapped_would_be_fenced(state):
    world = World()
    world.node_turns(ready=False)
    world.node_turns(ready=True)
    observed = Observed(Instance(INSTANCE, state, LONG_AGO), world.node)

    first, *_ = forecast(INSTANCE, [state_change(state, NOON + DAY)], observed, Policy(), NOON + DAY).passes

    assert Addition.FENCE in first.result.writes[0].adds


def test_a_pod_that_is_stopping_is_not_taken_for_stuck_and_frees_its_pdb_when_it_is_gone():
    stopping = a_pod("db-0", owner="StatefulSet", labels={"app": "db"}, deletionTimestamp=NOON + 25 * SECOND)
    held = a_pod("db-1", owner="StatefulSet", labels={"app": "db"})
    pdb = a_pdb("db").model_copy(update={"healthy": 2, "expected": 3, "desired": 3})
    running = Instance(INSTANCE, Kind.RUNNING, LONG_AGO)
    observed = Observed(running, a_node(), pods=(stopping, held), pdbs=(pdb,))

    first, second = forecast(INSTANCE, [warning()], observed, Policy(), NOON).fates

    assert (first.fate, "stuck" in first.why) == (How.STOPPING, False)
    assert (second.fate, 25 <= second.after_seconds <= 30) == (How.EVICTED, True)
