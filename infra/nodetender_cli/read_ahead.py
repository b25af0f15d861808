"""An operator waits for whole-cluster lists, so the API server writes a page while the last is parsed."""

import re
import time
from collections.abc import Callable, Hashable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from nodetender.clock import Clock
from nodetender.kube.api import Api
from nodetender.kube.connection import Connection
from nodetender.kube.reply import Reply

# Only a guess at what will be asked for next. The parsed page decides, so a wrong one merely wastes a call.
_CONTINUE = re.compile(rb'"continue":"([\w-]+)"')
_HEAD_BYTES = 2000
_SENDING_SECONDS = 0.002


class ReadAheadApi(Api):
    def __init__(self, name: str, connect: Callable[[], Connection], now: Clock) -> None:
        super().__init__(name, connect, now)
        self._threads = ThreadPoolExecutor()
        self._asked: dict[Hashable, Future[Reply]] = {}

    def page(self, path: str, query: Mapping[str, Any]) -> Reply:
        asked = self._asked.pop(_key(path, query), None)
        reply = asked.result() if asked else super().page(path, query)
        if found := _CONTINUE.search(reply.data, endpos=_HEAD_BYTES):
            following = {**query, "continue": found[1].decode()}
            self._asked[_key(path, following)] = self._threads.submit(super().page, path, following)
            # Parsing holds the interpreter's lock throughout, so the request must be on its way first.
            time.sleep(_SENDING_SECONDS)
        return reply


def _key(path: str, query: Mapping[str, Any]) -> Hashable:
    return path, frozenset(query.items())
