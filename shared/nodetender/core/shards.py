"""Shares our instances' ids among the state-change rules, so that foreign events never reach the queue."""

from collections.abc import Sequence, Set

IDS_PER_RULE = 85  # keeps a pattern within EventBridge's default quota of 2,048 characters

Shard = frozenset[str] | None  # None matches every instance


def shard(ids: Set[str], current: Sequence[Shard], *, complete: bool) -> list[Shard]:
    """What each rule should name. An id stays in its rule, so it is never unmatched between two writes.

    Unless `ids` is `complete`, nothing that is matched now stops being matched.
    """
    if not complete and None in current:
        return list(current)
    wanted = set(ids) if complete else set(ids).union(*filter(None, current))
    if len(wanted) > IDS_PER_RULE * len(current):
        return [None, *[frozenset[str]()] * (len(current) - 1)]
    shards: list[set[str]] = []
    for held in current:
        shards.append(set(sorted(wanted & (held or set()))[:IDS_PER_RULE]))
        wanted -= shards[-1]
    new = sorted(wanted)
    for held_ids in shards:
        room = IDS_PER_RULE - len(held_ids)
        held_ids.update(new[:room])
        del new[:room]
    return list(map(frozenset, shards))
