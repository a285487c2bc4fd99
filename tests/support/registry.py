"""A Schema Registry on loopback: the few calls of its REST API that serializers and readers make.

With TEST_SCHEMA_REGISTRY set to the URL of a real registry, every request is passed on to that one instead.
"""

import json
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.error import HTTPError
from urllib.parse import urlsplit
from urllib.request import Request, urlopen

from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.serialization import MessageField, SerializationContext

REAL = os.environ.get("TEST_SCHEMA_REGISTRY")


class Registry:
    """Set `failure` to a status and a body for it to give that answer to everything."""

    def __init__(self):
        self.failure, self.authorizations = None, set()
        self._schemas, self._subjects, self._port = [], {}, 0
        self.start()
        self.url = f"http://127.0.0.1:{self._port}"
        self.client = SchemaRegistryClient({"url": self.url})

    def start(self):
        registry = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                registry.authorizations.add(self.headers.get("Authorization"))
                status, answer = registry.failure or (_pass_on if REAL else registry._answer)(self.path, body)
                self.send_response(status)
                self.send_header("Content-Length", str(len(answer)))
                self.end_headers()
                self.wfile.write(answer)

            do_POST = do_GET

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", self._port), Handler)
        self._port = self._server.server_port
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()

    def stop(self):
        self._server.shutdown()
        self._server.server_close()

    def _answer(self, path, body):
        match urlsplit(path).path.split("/")[1:], bool(body):
            case ["schemas", "ids", number], False if 0 < int(number) <= len(self._schemas):
                return 200, json.dumps(self._schemas[int(number) - 1]).encode()
            case ["schemas", "ids", _], False:
                return 404, b'{"error_code": 40403, "message": "Schema not found"}'
            case ["subjects", subject, "versions", version], False:
                schema = self._subjects[subject][int(version) - 1]
            case ((["subjects", subject, "versions"] | ["subjects", subject]), True):
                schema = json.loads(body)
                for known in (self._schemas, self._subjects.setdefault(subject, [])):
                    known += [schema] * (schema not in known)
            case _:
                return 404, b'{"error_code": 404, "message": "HTTP 404 Not Found"}'
        place = {"subject": subject, "version": self._subjects[subject].index(schema) + 1}
        return 200, json.dumps(schema | place | {"id": self._schemas.index(schema) + 1}).encode()


def _pass_on(path, body):
    try:
        with urlopen(Request(REAL + path, body or None, {"Content-Type": "application/json"})) as answer:
            return answer.status, answer.read()
    except HTTPError as error:
        return error.code, error.read()


def writer(serializer, topic, field=MessageField.VALUE):
    return lambda value: serializer(value, SerializationContext(topic, field))
