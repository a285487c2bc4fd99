"""A gateway, as a shop's servers and browsers call it."""

import http.client
import json
from contextlib import closing, contextmanager, suppress
from typing import Any, NamedTuple
from urllib.parse import quote

from sidecart.streams.kafka.broker import free_port

KEY = "a-key-for-tests-0123456789-0123456789"


class Answer(NamedTuple):
    status: int
    body: Any
    headers: http.client.HTTPMessage


def list_path(user):
    return f"/v1/users/{quote(user, safe='')}/recommendations"


def shown(listed):
    return [line["item_id"] for line in listed["items"]]


class Gateway:
    def __init__(self, shop, state="gateway", key=KEY, started=True, **settings):
        self.shop, self.state, self.key, self.port = shop, state, key, free_port()
        self.url, self._settings = f"http://127.0.0.1:{self.port}", {"gateway_key": key or "", **settings}
        if started:
            self.start()

    def start(self):
        self.child = self.shop.start("gateway", "--port", self.port, state=self.state, **self._settings)

    def wait(self):
        def ready():
            with suppress(ConnectionError):
                return self.call("/readyz").status == 200

        self.shop.until(ready)
        return self

    @contextmanager
    def open(self, path, body=None, secret=..., method=None, **headers):
        secret = self.key if secret is ... else secret
        given = {name.replace("_", "-"): value for name, value in headers.items()}
        usual = {"Content-Type": "application/json"} | ({"Authorization": f"Bearer {secret}"} if secret else {})
        body = json.dumps(body) if isinstance(body, dict | list) else body
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)) as connection:
            connection.request(method or ("GET" if body is None else "POST"), path, body, usual | given)
            yield connection.getresponse()

    def call(self, *arguments, **options):
        with self.open(*arguments, **options) as response:
            raw = response.read()
            body = json.loads(raw) if response.headers.get_content_type() == "application/json" else raw
            return Answer(response.status, body, response.headers)

    def post(self, *events, **options):
        return self.call("/v1/events", list(events), **options)

    def ask(self, secret=..., **question):
        return self.call("/v1/recommendations", question, secret)

    def token(self, user, **more):
        return self.call("/v1/tokens", {"user_id": user, **more}).body["token"]

    def list_for(self, user, trigger):
        return self.shop.until(lambda: (found := self.call(list_path(user)).body).get("trigger") == trigger and found)


def messages(response):
    """Of a stream of server-sent events."""
    return (json.loads(line.removeprefix(b"data: ")) for line in response if line.startswith(b"data: "))
