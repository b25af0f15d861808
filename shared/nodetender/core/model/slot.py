"""One slot of a cluster's budget, as its annotation on the Lease holds it."""

from typing import Self

from pydantic import ValidationError

from nodetender.core.model.values import Text, Time, Value


class Slot(Value):
    since: Time | None = None
    yields: bool = False  # maintenance may take it
    group: Text | None = None  # its instance was ended at `since`, and this group owes the replacement

    @classmethod
    def read(cls, text: str) -> Self:
        """Any other text, such as a bare time, is an ordinary slot."""
        try:
            return cls.model_validate_json(text)
        except ValidationError:
            return cls()

    def to_json(self) -> str:
        return self.model_dump_json(exclude_defaults=True)
