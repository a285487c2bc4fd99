import shutil

import pytest

from sidecart.streams.kafka.broker import free_port
from tests.support import events
from tests.support.gateway import Gateway
from tests.support.shop import Shop


@pytest.fixture(scope="package")
def gateway(broker, trained, tmp_path_factory):
    """With a key, beside a worker that knows `events.history()`. Tests share it, so each has its own shoppers."""
    shop = Shop(broker, tmp_path_factory.mktemp("gateway"))
    try:
        shutil.copytree(trained, shop.settings.model)
        shop.create_topics()
        shop.send(*events.history())
        shop.start("worker")
        limits = {"gateway_origins": "https://shop.example", "gateway_streams": 12, "metrics_port": free_port()}
        gateway = Gateway(shop, gateway_public_attributes="colour,size", **limits)
        gateway.metrics_port = limits["metrics_port"]
        shop.settle()
        yield gateway.wait()
    finally:
        shop.close()
