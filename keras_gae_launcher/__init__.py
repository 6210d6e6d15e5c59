"""Starts the command `keras-gae`, whose work is done in `keras_gae.cli`.

It stands outside that package because importing the package imports TensorFlow, which takes
seconds and writes to standard error: `--help` and the silencing must come first.
"""
