import pytest

from tests.support.learning import LearningShop, pair_shop_orders


@pytest.fixture(scope="session")
def trained_pair_shop():
    return LearningShop().train(pair_shop_orders())


@pytest.fixture
def pair_shop(trained_pair_shop):
    """Trained on `pair_shop_orders`, ranker and all. A test may change it."""
    return trained_pair_shop.copy()


@pytest.fixture
def eager_sweep(monkeypatch):
    """A retraining frees every row that it may, however few there are."""
    monkeypatch.setattr("sidecart.models.counting.sweep.LEAST_ROWS", 1)
    monkeypatch.setattr("sidecart.models.counting.sweep.LEAST_SHARE", 0)
