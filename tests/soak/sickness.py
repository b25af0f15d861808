"""A cluster that answers, but badly: its webhooks are down, slow or denying, or its API server is."""

import time
from collections import Counter
from contextlib import ExitStack, contextmanager

from tests.equipment.proxy import proxied, shed
from tests.equipment.webhooks import EVICTIONS, NODE_UPDATES, denial, down, webhook

UNWRITABLE = "unwritable"  # how the names begin of the Nodes whose webhook can be down


class Sickness(ExitStack):
    """The webhooks and the proxy stay for the whole run, because an API server may be down at any time."""

    def __init__(self, stack, random, behind_a_proxy):
        super().__init__()
        self.met = Counter()  # by sickness: the calls that it struck
        self.unwritable = set()  # Nodes
        self.behind_a_proxy = behind_a_proxy
        self._random, self._now = random, None
        self.enter_context(proxied(stack, behind_a_proxy, self._on_any_call))
        for cluster in stack.clusters.values():
            self.enter_context(webhook(cluster, self._on_eviction, EVICTIONS, fail_open=True))
            only = f"request.name.startsWith('{UNWRITABLE}')"
            self.enter_context(webhook(cluster, self._on_node_update, NODE_UPDATES, only=only))

    @contextmanager
    def spell(self, name, _):
        self._now = name
        yield
        self._now = None

    def _strikes(self, name, share=1):
        strikes = self._now == name and self._random.random() < share
        self.met[name] += strikes
        return strikes

    def _on_any_call(self, request):
        if self._strikes("latency"):
            time.sleep(1)
        return shed() if self._strikes("a share of 429s", 0.2) else None

    def _on_eviction(self, asked):
        if self._strikes("slow webhook"):
            time.sleep(5)
        return denial(429, details={"retryAfterSeconds": 10}) if self._strikes("denying webhook") else None

    def _on_node_update(self, asked):
        is_down = asked["name"] in self.unwritable
        self.met["Node webhook down"] += is_down
        return down(asked) if is_down else None
