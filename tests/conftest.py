import gc
import os
import random
from pathlib import Path

import keras
import numpy as np
import pytest
from hypothesis import settings
from roller import rolling  # noqa: F401

gc.set_threshold(100_000)  # Tracing makes many objects, and would spend its time collecting them.
settings.register_profile("quick", derandomize=True, max_examples=20, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True, scope="module")
def _seeded_fixtures():
    keras.utils.set_random_seed(0)


@pytest.fixture(autouse=True)
def _seeded_test():
    """Not by Keras: seeding TensorFlow drops every kernel that it has made, which costs seconds."""
    random.seed(0)
    np.random.seed(0)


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


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "real_data" in getattr(item, "fixturenames", ()):
            item.add_marker(pytest.mark.real_data)
        if "served" in getattr(item, "fixturenames", ()):
            item.add_marker(pytest.mark.slow)
