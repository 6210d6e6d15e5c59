"""Images, and pairs of them for training and evaluation."""

from keras_gae.data.files.datasets import file_pairs, frame_dataset
from keras_gae.data.files.readers import read_image, read_pairs
from keras_gae.data.pairs import grouped_pairs, labelled_pairs, render_pairs, transformed_pairs
from keras_gae.data.sequences import labelled_sequence_pairs, sequence_pairs
from keras_gae.data.sources import load, norb_sequences

__all__ = [
    "file_pairs",
    "frame_dataset",
    "grouped_pairs",
    "labelled_pairs",
    "labelled_sequence_pairs",
    "load",
    "norb_sequences",
    "read_image",
    "read_pairs",
    "render_pairs",
    "sequence_pairs",
    "transformed_pairs",
]
