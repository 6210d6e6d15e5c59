import sys

import keras
import numpy as np
import pytest
from PIL import Image, ImageSequence

import keras_gae
from keras_gae import plots

rng = np.random.default_rng(0)
A, B, C = rng.integers(256, size=(3, 4, 6, 8), dtype="uint8")


@pytest.fixture(scope="module")
def model():
    keras.utils.set_random_seed(0)
    return keras_gae.TiedGatedAutoencoder((6, 8), factors=12, mappings=3)


def tiles(figure):
    return np.array([image.get_array() for image in figure.axes[0].images])


def like(images, scale):
    low, high = scale.min(axis=(1, 2), keepdims=True), scale.max(axis=(1, 2), keepdims=True)
    return np.clip((images.astype(float) - low) / (high - low), 0, 1)


def test_filters_stand_above_their_partners(model):
    shown = model.filters[0][[0, 1, 6, 7]]
    expected = 0.5 + shown / np.abs(shown).max(axis=(1, 2), keepdims=True) / 2
    np.testing.assert_allclose(tiles(plots.filters(model, count=2)), expected, atol=1e-6)


@pytest.mark.parametrize("shape", [(4, 5, 3), (4, 5, 2), (4, 5, 1), (9,)])
def test_two_banks_of_any_kind_of_input(shape):
    figure = plots.filters(keras_gae.GatedAutoencoder(shape, factors=36, mappings=3))
    assert len(figure.axes[0].images) + len(figure.axes[0].lines) == 2 * 36
    assert figure._repr_png_().startswith(b"\x89PNG")


def test_analogies_show_the_models_answer(model):
    shown = tiles(plots.analogies(model, A, B, C, truth=B)).reshape(5, 4, 6, 8)
    np.testing.assert_allclose(shown[1], like(B, B), atol=1e-6)
    np.testing.assert_allclose(shown[3], like(model.analogy(A, B, C), C), atol=0.01)
    assert plots.analogies(model, A[:1], B[:1], C).axes[0].get_xlim()[1] > len(C)


def test_code_space_finds_a_circle_and_wraps_its_colours():
    angles = np.arange(0, 360, 10)
    circle = np.stack([np.cos(np.radians(angles)), np.sin(np.radians(angles))], axis=1)
    codes = circle @ np.linalg.qr(rng.normal(size=(7, 2))).Q.T + 5
    (dots,) = plots.code_space(codes, angles, period=360).axes[0].collections
    np.testing.assert_allclose(np.linalg.norm(dots.get_offsets(), axis=1), 1, atol=1e-4)
    assert dots.get_array()[[1, -1]].tolist() == [10, -10]
    assert len(plots.code_space(codes, circle).axes) == 4  # Two panels and their colour bars.
    with pytest.raises(ValueError, match="one of `values` for each"):
        plots.code_space(codes, angles[1:])


def test_sweep_writes_every_frame(model, tmp_path):
    codes = rng.normal(size=(20, 3)) * 30
    figure = plots.sweep(model, A[0], codes, tmp_path / "sweep.gif")
    with Image.open(tmp_path / "sweep.gif") as gif:
        frames = [np.asarray(frame.convert("L")) for frame in ImageSequence.Iterator(gif)]
    assert (len(frames), len(tiles(figure))) == (20, 16)
    np.testing.assert_allclose(frames[-1][::32, ::32] / 255, tiles(figure)[-1], atol=0.01)


def test_the_callback_draws_each_epoch(model, tmp_path):
    had_pyplot = "matplotlib.pyplot" in sys.modules
    callback = plots.AnalogyCallback(A, B, C, tmp_path / "new")
    model.fit(A, B, epochs=2, verbose=0, callbacks=[callback])
    assert sorted(path.name for path in callback.folder.iterdir()) == [
        "epoch-001.png",
        "epoch-002.png",
    ]
    np.testing.assert_array_equal(tiles(callback.figure), tiles(plots.analogies(model, A, B, C)))
    assert ("matplotlib.pyplot" in sys.modules) == had_pyplot


def test_alignment_is_grey_where_the_matrix_is_right():
    y = rng.permutation(np.arange(600) % 2).reshape(20, 30)
    x = np.rot90(y)[4:, 2:]  # Its (column, row) is y's (25 - row, column + 2).
    figure = plots.alignment(x, y * 900, [[0, -2, 50], [2, 0, 4], [0, 0, 2]])
    before, after = (axes.images[0].get_array() for axes in figure.axes)
    np.testing.assert_allclose(after, np.dstack([x] * 3), atol=1e-6)
    np.testing.assert_allclose(before[:20, :, 1], y[:, :18], atol=1e-6)
    with pytest.raises(ValueError, match=r"one finite \(3, 3\) matrix"):
        plots.alignment(x, y, np.eye(3)[None])


def test_flow_has_middleburys_colours():
    field = np.array([[(2, 0), (0, 2), (-2, 0), (0, -2), (1, 0), (0, 0)]])
    colours = plots.motion(np.eye(1, 6), field).axes[1].images[0].get_array()[0]
    red, yellow, cyan, violet = (255, 0, 0), (255, 229, 0), (0, 209, 255), (88, 0, 255)
    np.testing.assert_allclose(
        colours, [red, yellow, cyan, violet, (255, 127, 127), (255, 255, 255)], atol=1.5
    )
