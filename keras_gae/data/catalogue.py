"""Preparing and reading the image sets of TensorFlow Datasets. Importing this needs TensorFlow."""

import functools
import hashlib
from pathlib import Path

import numpy as np
import tensorflow as tf
import tensorflow_datasets as tfds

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
        try:
            builder.download_and_prepare(download_config=config)
        except Exception as error:  # TFDS's class for a wrong checksum is not public.
            if not isinstance(error, tfds.download.DownloadError) and "checksum" not in str(error):
                raise
            raise OSError(
                f"The download of {name} failed, or is not the file that TFDS expects: try again, "
                f"or give a folder of its original files. {str(error).splitlines()[0]}"
            ) from error
    return builder


def _complete(folder: Path, builder: tfds.core.DatasetBuilder) -> Path:
    """Check that each file is the original. TFDS would download a missing one without a word."""
    wanted = {info.filename or url: info for url, info in (builder.url_infos or {}).items()}
    if not wanted and not builder.MANUAL_DOWNLOAD_INSTRUCTIONS:
        raise ValueError(f"TFDS lists no files for {builder.name}. Received: files='{folder}'")
    if missing := sorted(name for name in wanted if not (folder / name).is_file()):
        raise FileNotFoundError(f"{builder.name} also needs {missing}. Received: files='{folder}'")
    for name, info in wanted.items():
        with (folder / name).open("rb") as file:
            if hashlib.file_digest(file, "sha256").hexdigest() != info.checksum:
                raise ValueError(
                    f"This is not {builder.name}'s original file of {int(info.size):,} bytes: its "
                    "checksum differs. It may be cut short or packed anew; fetch it again. "
                    f"Received: {folder / name}"
                )
    return folder


def read(builder: tfds.core.DatasetBuilder, split: str, keys: tuple[str, ...]) -> tf.data.Dataset:
    """A split's examples in a fixed order. Slices and sums are of the splits of `_spans`."""
    spans = _spans(builder.info.splits)
    sizes = {}
    for name, (stored, span) in spans.items():
        edges = np.cumsum([0, *builder.info.splits[stored].shard_lengths])
        shards = np.diff(edges.clip(span.start, span.stop))
        sizes[name] = tfds.core.SplitInfo(name, shards[shards > 0].tolist(), num_bytes=0)
    try:
        wanted = tfds.core.ReadInstruction.from_spec(split.strip()).to_absolute(sizes)
    except (ValueError, NotImplementedError) as error:
        counts = {name: len(span) for name, (_, span) in spans.items()}
        raise ValueError(
            f'{builder.name} has the splits {counts}, their slices, such as "train[:10%]", and '
            f'their sums, such as "train+test". Received: {split=}'
        ) from error
    parts = []
    for part in wanted:
        stored, span = spans[part.splitname]
        if span := span[part.from_ : part.to]:
            parts.append(_examples(builder, stored, span, keys))
    if not parts:
        raise ValueError(f"There are no images in this split of {builder.name}. Received: {split=}")
    return functools.reduce(tf.data.Dataset.concatenate, parts)


def _spans(splits: tfds.core.SplitDict) -> dict[str, tuple[str, range]]:
    """Where each split is stored. A missing validation split is the last sixth of training."""
    spans = {str(name): (str(name), range(info.num_examples)) for name, info in splits.items()}
    if "train" in spans and "validation" not in spans:
        _, whole = spans.pop("train")
        cut = len(whole) - len(whole) // 6
        spans = {"train": ("train", whole[:cut]), "validation": ("train", whole[cut:])} | spans
    return spans


def _examples(
    builder: tfds.core.DatasetBuilder, stored: str, span: range, keys: tuple[str, ...]
) -> tf.data.Dataset:
    config = tfds.ReadConfig(interleave_cycle_length=1, try_autocache=False)
    if builder.name not in IN_FILE_ORDER:
        examples = builder.as_dataset(f"{stored}[{span.start}:{span.stop}]", read_config=config)
        return examples.map(lambda example: {key: example[key] for key in keys})
    count = builder.info.splits[stored].num_examples
    whole = next(iter(builder.as_dataset(stored, read_config=config).batch(count)))
    order = _stored_places(stored, count)[span.start : span.stop]
    return tf.data.Dataset.from_tensor_slices({key: tf.gather(whole[key], order) for key in keys})


def _stored_places(split: str, count: int) -> np.ndarray:
    """TFDS sorts examples by the MD5 of the split's name and their number."""
    keys = (f"{split}{number}".encode() for number in range(count))
    hashes = [hashlib.md5(key, usedforsecurity=False).hexdigest() for key in keys]
    return np.argsort(np.argsort(hashes))
