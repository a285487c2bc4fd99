import fcntl
import shutil

import pytest
from hypothesis import settings

from tests.support import events
from tests.support.shop import Broker, Shop, sidecart

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def broker(tmp_path_factory):
    broker = Broker(tmp_path_factory.mktemp("kafka"))
    yield broker
    broker.child.kill()


@pytest.fixture(scope="session")
def trained(tmp_path_factory, worker_id):
    """A model store with one version, from `events.history()`. Copy it before changing it."""
    folder = tmp_path_factory.getbasetemp()
    if worker_id != "master":  # Parallel test processes share one, so that the kernels are compiled once.
        folder = folder.parent
    with (folder / "trained.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "model").exists():
            sidecart("train", events.write(folder / "history.jsonl", events.history()), "--model", folder / "model")
    return folder / "model"


@pytest.fixture
def new_shop(broker, tmp_path):
    """No topics and no model."""
    shop = Shop(broker, tmp_path)
    yield shop
    shop.close()


@pytest.fixture
def shop(new_shop, trained):
    """Topics and a trained model."""
    shutil.copytree(trained, new_shop.settings.model)
    new_shop.create_topics()
    return new_shop


@pytest.fixture
def s3(monkeypatch):
    """`s3.url` is an empty place for a model store."""
    from tests.support.s3 import S3  # Importing moto takes a second.

    service = S3(monkeypatch)
    yield service
    service.stop()
