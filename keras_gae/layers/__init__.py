"""The layers of a gated autoencoder. Each runs its way back as `layer(z, reverse=True)`."""

from keras_gae.layers.complex_cross import ComplexCross
from keras_gae.layers.gated_factor import GatedFactor
from keras_gae.layers.mapping import Mapping
from keras_gae.layers.pair_pool import PairPool
from keras_gae.layers.sliding_factor import SlidingFactor

__all__ = ["ComplexCross", "GatedFactor", "Mapping", "PairPool", "SlidingFactor"]
