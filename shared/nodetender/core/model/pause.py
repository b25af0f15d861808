"""A pause, as the Lease's annotation records it. The annotation's presence is the switch."""

from contextlib import suppress
from datetime import datetime, timedelta
from typing import Self

from pydantic import ValidationError

from nodetender.core.model.values import Time, Value

LONG_PAUSE = timedelta(days=1)


class Pause(Value):
    since: Time | None = None
    until: Time | None = None
    by: str = ""
    reason: str = ""

    @classmethod
    def read(cls, annotation: str) -> Self:
        """Release 0.1.0 stored only the time. Any other text is a pause too, and one without an end."""
        with suppress(ValidationError):
            return cls.model_validate_json(annotation)
        with suppress(ValidationError):
            return cls.model_validate({"since": annotation})
        return cls()

    def has_ended(self, now: datetime) -> bool:
        return bool(self.until and now >= self.until)

    def is_long(self, now: datetime) -> bool:
        """Also one of unknown age, which could otherwise be forgotten for ever."""
        return not self.since or now - self.since >= LONG_PAUSE

    def to_json(self) -> str:
        return self.model_dump_json(exclude_defaults=True)
