"""An S3 service on loopback (moto), which counts its requests and can be taken down."""

import threading
import uuid
from contextlib import contextmanager

import fsspec
from moto.server import create_backend_app
from werkzeug.serving import WSGIRequestHandler, make_server

from sidecart.streams.kafka.broker import LOOPBACK


class Quiet(WSGIRequestHandler):
    def log(self, *_):
        pass


class S3:
    """Points this process and its children at the service, with made-up credentials."""

    def __init__(self, monkeypatch):
        self.requests, self.port = [], 0
        self._moto = create_backend_app("s3")
        self.start()
        endpoint = f"http://{LOOPBACK}:{self.port}"
        monkeypatch.setitem(fsspec.config.conf, "s3", {"endpoint_url": endpoint})
        for name, value in {
            "FSSPEC_S3_ENDPOINT_URL": endpoint,
            "AWS_ACCESS_KEY_ID": "test",
            "AWS_SECRET_ACCESS_KEY": "test",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_MAX_ATTEMPTS": "1",  # So that an outage shows at once.
            "NO_PROXY": LOOPBACK,
            "no_proxy": LOOPBACK,
        }.items():
            monkeypatch.setenv(name, value)
        fsspec.filesystem("s3", skip_instance_cache=True).mkdir(bucket := uuid.uuid4().hex)
        self.url = f"s3://{bucket}/model"

    def _answer(self, request, respond):
        self.requests.append("LIST" if "list-type" in request["QUERY_STRING"] else request["REQUEST_METHOD"])
        return self._moto(request, respond)

    def start(self):
        self._server = make_server(LOOPBACK, self.port, self._answer, threaded=True, request_handler=Quiet)
        self.port = self._server.server_port
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def stop(self):
        self._server.shutdown()
        self._server.server_close()

    @contextmanager
    def outage(self):
        self.stop()
        try:
            yield
        finally:
            self.start()
