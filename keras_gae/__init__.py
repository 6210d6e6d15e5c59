"""Gated autoencoders for Keras."""
