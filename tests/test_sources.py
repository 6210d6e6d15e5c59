import gzip
import socket

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from keras_gae import data

SPLITS = ("train", "validation", "test")


@pytest.mark.core
@pytest.mark.parametrize(("name", "side"), [("digits", 16), ("dots", 13), ("textures", 28)])
def test_built_in_splits_are_fixed_and_share_no_image(name, side):
    images = np.concatenate([data.load(name, split, count=200) for split in SPLITS])
    assert (images.shape, images.dtype) == ((600, side, side), "uint8")
    assert len(np.unique(images, axis=0)) == 600
    assert images.std(axis=(1, 2)).min() > 5
    np.testing.assert_array_equal(data.load(name, count=7), images[:7])


@pytest.mark.core
@settings(max_examples=6)
@given(st.sampled_from(["digits", "dots", "textures"]), st.integers(2, 70), st.integers(2, 70))
def test_built_ins_come_in_any_size(name, height, width):
    assert data.load(name, size=(height, width), count=3).shape == (3, height, width)


def test_textures_range_from_rough_to_smooth_and_dots_are_independent():
    def neighbour_correlations(images):
        return [np.corrcoef(x[:, 1:].ravel(), x[:, :-1].ravel())[0, 1] for x in images]

    rough, smooth = np.quantile(neighbour_correlations(data.load("textures", count=200)), [0, 1])
    assert rough < 0.4 < 0.95 < smooth
    assert abs(np.mean(neighbour_correlations(data.load("dots", count=200)))) < 0.03


@pytest.mark.parametrize(
    "settings",
    [{"split": "dev"}, {"count": 0}, {"size": 1}, {"size": 2.5}, {"size": 512, "count": 10**6}],
)
def test_bad_settings_are_refused(settings):
    with pytest.raises(ValueError, match="Received"):
        data.load("textures", **settings)


@pytest.fixture
def tfds(monkeypatch):
    """TFDS, with every way that it has to the network made to fail the test."""
    import tensorflow_datasets
    from tensorflow_datasets.core.utils import gcs_utils

    def refuse(*args, **kwargs):
        pytest.fail("A connection was attempted")

    monkeypatch.setattr(socket, "getaddrinfo", refuse)
    monkeypatch.setattr(socket.socket, "connect", refuse)
    # Cloud Storage is reached from C++, so it is caught one step earlier.
    monkeypatch.setattr(gcs_utils, "exists", refuse)
    return tensorflow_datasets


def test_unknown_names_and_missing_or_changed_files_are_refused_offline(tfds, tmp_path):
    with pytest.raises(ValueError, match=r"textures.*Received: name='minst'"):
        data.load("minst", data_dir=tmp_path)
    with pytest.raises(ValueError, match='no feature "image"'):
        data.load("iris", files=tmp_path, data_dir=tmp_path)
    with pytest.raises(FileNotFoundError, match="t10k-images-idx3-ubyte"):
        data.load("fashion_mnist", files=tmp_path, data_dir=tmp_path)
    for info in tfds.builder_cls("fashion_mnist").url_infos.values():
        (tmp_path / info.filename).write_text("cut short")
    with pytest.raises(ValueError, match=r"checksum differs.*ubyte\.gz"):
        data.load("fashion_mnist", files=tmp_path, data_dir=tmp_path)


@pytest.mark.slow
def test_mnist_splits_follow_the_original_files(tfds, real_data, tmp_path):
    def original(name):
        packed = (real_data / "mnist" / f"{name}-images-idx3-ubyte.gz").read_bytes()
        return np.frombuffer(gzip.decompress(packed), "uint8", offset=16).reshape(-1, 28, 28)

    expected = [*np.split(original("train"), [50_000]), original("t10k")]
    for split, images in zip(SPLITS, expected, strict=True):
        loaded = data.load("mnist", split, files=real_data / "mnist", data_dir=tmp_path)
        np.testing.assert_array_equal(loaded, images, strict=True)
    loaded = data.load("mnist", "train[:1000]+test[-1%:]", data_dir=tmp_path)
    np.testing.assert_array_equal(loaded, np.vstack([expected[0][:1000], expected[2][-100:]]))


def write_matrix(path, array):
    """smallNORB's format: a magic number, the rank, three or more sizes, then the values."""
    magic = {"uint8": 0x1E3D4C55, "int32": 0x1E3D4C54}[array.dtype.name]
    header = np.array([magic, array.ndim, *array.shape, *[1] * (3 - array.ndim)], "<i4")
    path.write_bytes(gzip.compress(header.tobytes() + array.tobytes()))


def test_smallnorb_comes_from_its_files_in_azimuth_order(tfds, tmp_path, monkeypatch):
    # Two categories, two toys, two lightings and 18 azimuths; each image shows its rank.
    ranks = np.random.default_rng(0).permutation(144)
    category, toy, lighting, azimuth = np.unravel_index(ranks, (2, 2, 2, 18))
    matrices = {
        "dat": np.stack([ranks, 255 - ranks], 1)[..., None, None].repeat(96, 2).repeat(96, 3),
        "cat": category,
        "info": np.stack([4 + 2 * toy, 0 * toy, 2 * azimuth, lighting], axis=1),
    }
    urls = tfds.builder_cls("smallnorb").url_infos
    for url, info in list(urls.items()):
        path, kind = tmp_path / info.filename, info.filename.split("-")[-1].split(".")[0]
        write_matrix(path, matrices[kind].astype("uint8" if kind == "dat" else "int32"))
        monkeypatch.setitem(urls, url, tfds.download.checksums.compute_url_info(path))

    views = data.norb_sequences("train", size=8, files=tmp_path, data_dir=tmp_path / "tfds")
    assert views.shape == (2, 2, 1, 2, 18, 8, 8)
    assert views[..., 0, 0].ravel().tolist() == list(range(144))

    train, validation = (data.load("smallnorb", s, data_dir=tmp_path / "tfds") for s in SPLITS[:2])
    assert (train.shape, validation.shape) == ((120, 96, 96), (24, 96, 96))
    assert sorted([*train[:, 0, 0], *validation[:, 0, 0]]) == list(range(144))
    both = data.load("smallnorb", "train[-10:] + validation[:50%]", data_dir=tmp_path / "tfds")
    np.testing.assert_array_equal(both, np.vstack([train[-10:], validation[:12]]))
    assert len(data.load("smallnorb", "train+test", size=8, data_dir=tmp_path / "tfds")) == 264
    for split in ("dev", "train[:121]", "train+"):
        with pytest.raises(ValueError, match="has the splits"):
            data.load("smallnorb", split, data_dir=tmp_path / "tfds")
