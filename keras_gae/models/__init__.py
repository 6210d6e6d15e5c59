"""The gated autoencoders. Import them from `keras_gae`."""
