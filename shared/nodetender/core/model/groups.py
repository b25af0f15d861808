"""An Auto Scaling group, as far as hooks and replacements need it."""

from collections.abc import Mapping
from dataclasses import dataclass, field

REPLACE_TAG = "nodetender.io/replace"


@dataclass(frozen=True)
class Member:
    state: str
    weight: int = 1  # its share of the desired capacity


@dataclass(frozen=True)
class Group:
    name: str
    desired: int = 0
    members: Mapping[str, Member] = field(default_factory=dict)  # by instance id
    tags: Mapping[str, str] = field(default_factory=dict)

    def is_in_service(self, instance_id: str) -> bool:
        return instance_id in self.members and self.members[instance_id].state == "InService"

    def may_replace(self, instance_id: str) -> bool:
        """The tag's value is compared as exactly as IAM compares it."""
        return self.tags.get(REPLACE_TAG) == "true" and self.is_in_service(instance_id)
