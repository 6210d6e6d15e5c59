"""Gated autoencoders for Keras: they encode how one image was turned into another."""

from keras_gae import layers, migrations, motion, optimizers, regularizers
from keras_gae._internal.schedules import Ramp
from keras_gae.estimation import Estimator, calibrate
from keras_gae.layers.cir import CIR
from keras_gae.models.convolutional import ConvolutionalGatedAutoencoder
from keras_gae.models.gated import GatedAutoencoder
from keras_gae.models.tied import TiedGatedAutoencoder

migrations.register()

__all__ = [
    "CIR",
    "ConvolutionalGatedAutoencoder",
    "Estimator",
    "GatedAutoencoder",
    "Ramp",
    "TiedGatedAutoencoder",
    "calibrate",
    "layers",
    "motion",
    "optimizers",
    "regularizers",
]
