"""Preparing and reading the image sets of TensorFlow Datasets. Importing this needs TensorFlow."""

from pathlib import Path

import numpy as np
import tensorflow as tf
import tensorflow_datasets as tfds
from tensorflow_datasets.core.hashing import Hasher

# These keep the order of their original files, so that their splits are the customary ones.
IN_FILE_ORDER = ("mnist", "fashion_mnist")


def prepared(
    name: str, files: str | Path | None, data_dir: str | Path | None
) -> tfds.core.DatasetBuilder:
    """The builder of an image set, prepared from `files` or else downloaded, unless it is ready."""
    try:
        builder = tfds.builder(name, data_dir=data_dir and Path(data_dir).expanduser())
    except (tfds.core.DatasetNotFoundError, ValueError) as error:
        raise ValueError(
            'Expected "digits", "dots", "textures" or the name of a TensorFlow Datasets set, such '
            f'as "mnist", "fashion_mnist" or "smallnorb". Received: {name=}'
        ) from error
    features = builder.info.features
    if not isinstance(features, tfds.features.FeaturesDict) or "image" not in features:
        raise ValueError(f'This set has no feature "image". Received: {name=}')
    image = features["image"]
    if image.np_dtype != np.uint8 or len(image.shape) != 3:
        raise ValueError(f"Expected single uint8 images. Received: {name=} with {image}")
    if not builder.is_prepared():
        folder = None if files is None else _complete(Path(files).expanduser(), builder)
        config = tfds.download.DownloadConfig(manual_dir=folder, try_download_gcs=False)
        builder.download_and_prepare(download_config=config)
    return builder


def _complete(folder: Path, builder: tfds.core.DatasetBuilder) -> Path:
    """Check that no file is missing, since TFDS would download it without a word."""
    wanted = {info.filename or url for url, info in (builder.url_infos or {}).items()}
    if not wanted and not builder.MANUAL_DOWNLOAD_INSTRUCTIONS:
        raise ValueError(f"TFDS lists no files for {builder.name}. Received: files='{folder}'")
    if missing := sorted(name for name in wanted if not (folder / name).is_file()):
        raise FileNotFoundError(f"{builder.name} also needs {missing}. Received: files='{folder}'")
    return folder


def read(builder: tfds.core.DatasetBuilder, split: str, keys: tuple[str, ...]) -> tf.data.Dataset:
    """A split's examples in a fixed order, with a validation split made where there is none."""
    splits = builder.info.splits
    start, stop = None, None
    if split in ("train", "validation") and "validation" not in splits and "train" in splits:
        cut = splits["train"].num_examples - splits["train"].num_examples // 6
        start, stop = (None, cut) if split == "train" else (cut, None)
        split = "train"
    elif split.partition("[")[0] not in (*splits, "all"):
        raise ValueError(f"{builder.name} has the splits {list(splits)}. Received: {split=}")
    config = tfds.ReadConfig(interleave_cycle_length=1, try_autocache=False)
    if builder.name in IN_FILE_ORDER and split in splits:
        examples = next(iter(builder.as_dataset(split, read_config=config).batch(10**5)))
        # TFDS stores each example at the rank of its number's hash.
        hasher = Hasher(split)
        hashes = [hasher.hash_key(number) for number in range(splits[split].num_examples)]
        order = np.argsort(np.argsort(np.array(hashes, object)))[start:stop]
        return tf.data.Dataset.from_tensor_slices({k: tf.gather(examples[k], order) for k in keys})
    if start or stop:
        split = f"train[{start or ''}:{stop or ''}]"
    return builder.as_dataset(split, read_config=config).map(lambda e: {k: e[k] for k in keys})
