"""Images, and pairs of them for training and evaluation."""

from keras_gae.data.pairs import labelled_pairs, render_pairs, transformed_pairs
from keras_gae.data.sequences import labelled_sequence_pairs, sequence_pairs
from keras_gae.data.sources import load, norb_sequences

__all__ = [
    "labelled_pairs",
    "labelled_sequence_pairs",
    "load",
    "norb_sequences",
    "render_pairs",
    "sequence_pairs",
    "transformed_pairs",
]
