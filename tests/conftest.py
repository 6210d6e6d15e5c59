import gc
import os
from pathlib import Path

import keras
import pytest
from hypothesis import settings

gc.set_threshold(100_000)  # Tracing makes many objects, and would spend its time collecting them.
settings.register_profile("quick", derandomize=True, max_examples=20, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True, scope="module")
def _seeded_fixtures():
    keras.utils.set_random_seed(0)


@pytest.fixture(autouse=True)
def _seeded_test():
    keras.utils.set_random_seed(0)


@pytest.fixture
def float32(monkeypatch):
    """Train in full precision on any CPU, to compare with NumPy."""
    monkeypatch.setattr("keras_gae._internal.precision.bfloat16_pays", lambda: False)


@pytest.fixture(scope="session")
def real_data():
    """The folder of real data; see docs/development.md for its layout."""
    folder = os.environ.get("KERAS_GAE_TEST_DATA")
    if not folder:
        pytest.skip("KERAS_GAE_TEST_DATA is not set")
    return Path(folder)


def pytest_collection_modifyitems(items):
    for item in items:
        if "real_data" in getattr(item, "fixturenames", ()):
            item.add_marker(pytest.mark.real_data)
