"""The main job on real digits. SciPy turns the held-out ones, as a check on the renderer."""

import gzip

import keras
import numpy as np
import pytest
from scipy import ndimage

from keras_gae import TiedGatedAutoencoder, data, evaluation, transforms


@pytest.mark.slow
def test_a_short_run_beats_the_paper(real_data):
    with gzip.open(real_data / "mnist" / "train-images-idx3-ubyte.gz") as file:
        images = np.frombuffer(file.read(), "uint8", offset=16).reshape(-1, 28, 28)
    degrees = transforms.Rotation(values=range(-180, 180))
    keras.utils.set_random_seed(0)
    model = TiedGatedAutoencoder((28, 28), factors=256, mappings=16)
    model.fit(data.transformed_pairs(images[:50_000], degrees), epochs=8, verbose=0)

    starts, angles = np.random.default_rng(0).integers(-180, 180, (2, 2000))
    x, y = (
        np.array(
            [
                ndimage.rotate(i, t, reshape=False, order=1)
                for i, t in zip(images[-2000:], turns, strict=True)
            ]
        )
        for turns in (starts + 0.4, starts + 0.4 + angles)
    )
    reference = data.labelled_pairs(images[:20_000], degrees)
    result = evaluation.evaluate(model, (x, y, angles), reference=reference, period=360)
    assert result["error"] < 0.954 / 2
    assert result["mscre"] < 1.1 * result["msre"]
