"""Runs inside a container, around the product's handler or the floor's: notes its calls, and slows them.

Both sides and every library reach the network through http.client, so one hook there treats them alike.
"""

import http.client
import os
import pkgutil
import time
from collections import deque

AWS_SECONDS = 0.02
EVICTION_SECONDS = 0.1  # what one takes inside an API server on etcd 3.6. The local etcd 3.4 hides that.

_handler = pkgutil.resolve_name(os.environ["BENCH_HANDLER"])
_calls = deque()
_added_seconds = 0.0


def handler(event, context):
    global _added_seconds
    _added_seconds = event.pop("added_seconds")
    began, cpu = time.monotonic(), time.process_time()
    reply = _handler(event, context)
    return {
        "reply": reply,
        "began": began,
        "seconds": time.monotonic() - began,
        "cpu_seconds": time.process_time() - cpu,
        "calls": [_calls.popleft() for _ in range(len(_calls))],
    }


def _is_to_aws(connection):
    return connection.default_port != http.client.HTTPS_PORT


def _put_request(self, method, url, *args, _real=http.client.HTTPConnection.putrequest, **options):
    is_eviction = url.partition("?")[0].endswith("/eviction")
    if seconds := AWS_SECONDS if _is_to_aws(self) else _added_seconds + EVICTION_SECONDS * is_eviction:
        time.sleep(seconds)
    self.asked = method, url
    return _real(self, method, url, *args, **options)


def _get_response(self, _real=http.client.HTTPConnection.getresponse):
    response = _real(self)
    if not _is_to_aws(self):
        _calls.append((*self.asked, response.status, time.monotonic()))
    return response


http.client.HTTPConnection.putrequest = _put_request
http.client.HTTPConnection.getresponse = _get_response
