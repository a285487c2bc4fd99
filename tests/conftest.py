import fcntl
import shutil

import pytest
from hypothesis import settings

from tests.support import events
from tests.support.shop import Broker, Shop, sidecart

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# Each of these goes to one test process as a whole, in this order, and the other files follow one by one.
FIRST = (
    "tests/on_kafka/test_procedures.py",
    # These two have work to do while the first compiles the recommender's kernels, which the rest must wait for.
    "tests/models/embeddings/",
    "tests/events/",
    # The longest, so that none is left running alone at the end. A process takes its next part two tests before the
    # end of its present one, so no two parts with only a long test or two stand together.
    "tests/on_kafka/test_losses.py",
    "tests/on_kafka/test_operator.py",
    "tests/gateway/",
    "tests/test_shops_year.py",
    "tests/models/counting/",
    "tests/chaos/",
    "tests/evaluation/",
    "tests/models/recommender/",
)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Tests that share a costly fixture share a process, so that it is built once."""

    def group(item):
        return next(filter(item.nodeid.startswith, FIRST), item.nodeid.partition("::")[0])

    items.sort(key=lambda item: FIRST.index(group(item)) if group(item) in FIRST else len(FIRST))
    for item in items:
        item.add_marker(pytest.mark.xdist_group(group(item)))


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
