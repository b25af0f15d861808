"""The end of a Capacity Block is a warning, unless the block has been extended."""

from nodetender.core.model.actions import DeletePod, Forward
from nodetender.core.model.kinds import Kind
from nodetender.core.model.notices import Notice
from tests.unit.builders import DAY, MINUTE, NOON, a_pod
from tests.unit.world import World

BLOCK, END = "cr-0123456789abcdef0", NOON + 40 * MINUTE
ENDING = Notice(kind=Kind.CAPACITY_BLOCK, time=NOON, deadline=NOON + 10 * MINUTE, end=END, about=BLOCK)


def test_a_held_pod_is_deleted_in_time_and_the_cordon_stays_while_the_block_is_cleared():
    world = World(pods=[a_pod("job", owner="Job"), a_pod("db")], guarded=["db"])
    world.block_ends = {BLOCK: END}

    world.tell(ENDING)
    world.wait(MINUTE)
    assert world.pod_names == {"db"}
    world.wait(39 * MINUTE, sweeping=True)

    assert world.times_of(DeletePod) == [565]
    assert "cordoned" in world.shows


def test_a_warning_for_a_block_that_has_been_extended_does_nothing():
    world = World(pods=[a_pod("job", owner="Job")])
    world.block_ends = {BLOCK: END + DAY}

    world.tell(ENDING)

    assert not world.history


def test_an_extension_during_the_drain_undoes_it_before_any_pdb_is_overridden():
    world = World(pods=[a_pod("db")], guarded=["db"])
    world.tell(ENDING)
    world.wait(5 * MINUTE)

    world.block_ends = {BLOCK: END + DAY}
    world.wait(10 * MINUTE)

    assert world.pod_names == {"db"}
    assert world.reports == ["started", "undone"]


def test_a_node_claim_is_deleted_and_there_is_no_event_to_forward():
    world = World.of_karpenter()

    world.tell(ENDING)

    assert "claim deleted" in world.shows
    assert not world.done(Forward)
