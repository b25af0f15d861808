"""Whatever order checks, shifts, maintenance and pods come and go in, the same few things never happen."""

from hypothesis import given
from hypothesis import strategies as st

from nodetender.core.model.actions import Blocked, DeletePod, PatchNode, Terminate
from nodetender.core.model.groups import REPLACE_TAG, Group, Member
from nodetender.core.model.mark import Addition
from nodetender.core.model.objects import Lease
from nodetender.core.model.slot import Slot
from nodetender.core.steps.verdicts import belongs_to_the_node
from tests.unit.builders import DAY, INSTANCE, MINUTE, NOON, a_pod, an_id, failed_check, maintenance
from tests.unit.examples import EXAMPLES
from tests.unit.world import World

CHANGES = {
    "a check fails": lambda world: {"failed_checks": world.failed_checks or (failed_check(world.now),)},
    "it passes": lambda world: {"failed_checks": ()},
    "a retirement": lambda world: {"scheduled": (maintenance(due=NOON + 14 * DAY, at=world.now),)},
    "it is cancelled": lambda world: {
        "scheduled": (maintenance(due=NOON + 14 * DAY, at=NOON + DAY, over=True),)
    },
    "a shift": lambda world: {"shifted_zones": frozenset({"euw1-az1"})},
    "it ends": lambda world: {"shifted_zones": frozenset()},
    "another takes the slot": lambda world: {"lease": Lease().with_slot(an_id(1), Slot())},
    "and frees it": lambda world: {"lease": world.lease.with_slot(an_id(1), None)},
    "the PDB allows": lambda world: world.guarded.clear() or {},
}
ENDINGS = ("it passes", "it is cancelled", "it ends")


class WatchedWorld(World):
    def take_effect(self, write):
        assert not isinstance(write, DeletePod)
        if isinstance(write, PatchNode):
            assert Addition.FENCE not in write.adds
            assert not (self.shifted_zones and Addition.CORDON in write.removes)
        if isinstance(write, Terminate):
            assert all(map(belongs_to_the_node, self.pods.here.values()))
            assert self.failed_checks or any(not notice.over for notice in self.scheduled)
            assert self.lease.slot(INSTANCE).group
            assert not self.shifted_zones
        super().take_effect(write)

    def change(self, name):
        for key, value in CHANGES[name](self).items():
            setattr(self, key, value)


@EXAMPLES
@given(
    st.sampled_from(["notify", "cordon", "drain"]),
    st.booleans(),
    st.lists(
        st.tuples(st.sampled_from(list(CHANGES)), st.sampled_from([0, 1, 4, 17])), min_size=4, max_size=10
    ),
)
def test_only_an_empty_faulty_instance_is_ended_and_the_rest_is_undone(impaired, is_guarded, history):
    pods = [a_pod("db"), a_pod("logs", owner="DaemonSet")]
    world = WatchedWorld(pods=pods, guarded=["db"] * is_guarded, impaired=impaired, replace_drained=True)
    world.group, world.failed_checks = (
        Group("workers", 1, {INSTANCE: Member("InService")}, {REPLACE_TAG: "true"}),
        (),
    )

    for name, minutes in [*history, *((name, 2) for name in ENDINGS)]:
        world.change(name)
        world.wait(minutes * MINUTE, sweeping=True)

    told = [one.has_ended for one in world.done(Blocked)]
    assert told == [False, True] * (len(told) // 2)
    assert len(world.done(Terminate)) <= 1
    assert (world.node.mark, world.node.cordoned) == (None, False)
    assert INSTANCE not in world.lease.slots or world.done(Terminate)
