"""Our failures. An expected outcome (already gone, held by a budget) is a value, never one of these."""


class SettingsError(ValueError):
    """The settings cannot be used. The text is one line that names the file, the key and the cause."""


class Failure(Exception):
    """A call gave no usable answer. It proves nothing, so the message is tried again."""

    def __init__(self, message: str, *, retry_after_seconds: int = 0) -> None:
        super().__init__(message)
        self.retry_after_seconds = retry_after_seconds


class Refused(Failure):
    """The cluster does not know us, or does not allow the call."""


class Denied(Failure):
    """The API server, or its admission, has turned this call down, and would again."""


class Conflict(Failure):
    """The object changed after we read it, so the decision must be made again."""
