"""Train `image-motion` again: `python zoo/train_motion.py`. It replaces the model in the zoo."""

from pathlib import Path

import keras
from scipy import ndimage

import keras_gae
from keras_gae import data, motion, transforms, zoo


def train(blur=2.0, shift=1.5, epochs=8):
    keras.utils.set_random_seed(0)
    textures = data.load("textures", size=32, count=4000).astype("float32")
    # The estimator shows the filters only each level's detail, so they learn on detail.
    detail = textures - ndimage.gaussian_filter(textures, (0, blur, blur))
    model = keras_gae.ConvolutionalGatedAutoencoder(
        factors=32, mappings=4, filter_constraint=keras_gae.regularizers.CommonNorm()
    )
    pairs = data.transformed_pairs(detail, transforms.Shift(-shift, shift), batch_size=16)
    model.fit(pairs, epochs=epochs, verbose=2)
    return motion.MotionEstimator(model)


if __name__ == "__main__":
    zoo.save(train(), Path(__file__).parent / "image-motion")
