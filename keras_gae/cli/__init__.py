"""The commands of `keras-gae`, one module each. `keras_gae_launcher` parses and starts them."""
