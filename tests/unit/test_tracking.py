"""Sharing instance ids among the state-change rules."""

import json

from nodetender.core.shards import IDS_PER_RULE, shard
from nodetender.deployment import only_from, state_change_pattern
from tests.unit.builders import an_id

EMPTY = [frozenset()] * 6


def ids(*span):
    return set(map(an_id, range(*span)))


def test_five_hundred_instances_are_each_named_once_within_the_pattern_quota():
    shards = shard(ids(500), EMPTY, complete=True)

    assert sorted(id for one in shards for id in one) == sorted(ids(500))
    patterns = [only_from("111122223333", "ap-southeast-10", state_change_pattern(one)) for one in shards]
    assert max(len(json.dumps(pattern, separators=(",", ":"))) for pattern in patterns) <= 2048


def test_an_id_stays_in_its_rule_while_others_come_and_go():
    before = shard(ids(300), EMPTY, complete=True)

    after = shard(ids(100, 450), before, complete=True)

    assert all(old & ids(100, 300) <= new for old, new in zip(before, after, strict=True))
    assert set().union(*after) == ids(100, 450)


def test_too_many_instances_fall_back_to_one_rule_for_all_until_they_fit_again():
    overflowing = shard(ids(6 * IDS_PER_RULE + 1), EMPTY, complete=True)

    assert overflowing == [None, *EMPTY[1:]]
    assert shard(ids(2), overflowing, complete=False) == overflowing
    assert shard(ids(2), overflowing, complete=True) == [ids(2), *EMPTY[1:]]


def test_nothing_is_dropped_while_a_cluster_has_not_answered():
    assert shard(ids(5, 7), [frozenset(ids(5))], complete=False) == [ids(7)]
