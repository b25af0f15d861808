"""The minimal client: sends requests that were made beforehand, and parses no answer."""

import http.client
import json
import os
import queue
import re
import ssl
from concurrent.futures import ThreadPoolExecutor

_SIDE_BY_SIDE = 100  # every pod of ten Nodes
_TLS = ssl.create_default_context(cadata=os.environ["FLOOR_CA"])
_AUTHORIZATION = {"Authorization": f"Bearer {os.environ['FLOOR_TOKEN']}"}
_MORE = re.compile(rb'"continue":"([^"]+)"')

_messages, _requests = ThreadPoolExecutor(_SIDE_BY_SIDE), ThreadPoolExecutor(_SIDE_BY_SIDE)
_connections = queue.LifoQueue()
for _ in range(_SIDE_BY_SIDE):
    _connections.put(http.client.HTTPSConnection(os.environ["FLOOR_ADDRESS"], context=_TLS, timeout=20))


def handler(event, context):
    """A message is a list of steps, which go in turn. Messages, and a step's requests, go side by side."""
    list(_messages.map(_take_steps, event["Records"]))


def _take_steps(record):
    for step in json.loads(record["body"]):
        list((_requests.map if len(step) > 1 else map)(_send, step))


def _send(request):
    method, path, headers, body = request
    page, connection = path, _connections.get()
    while page:
        connection.request(method, page, body, headers | _AUTHORIZATION)
        response = connection.getresponse()
        data = response.read()
        if response.status >= 300:
            raise RuntimeError(f"{method} {page}: {response.status} {data[:300]}")
        more = method == "GET" and _MORE.search(data[:1000])
        page = more and f"{path}&continue={more[1].decode()}"
    _connections.put(connection)
