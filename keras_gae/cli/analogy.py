"""`keras-gae analogy`: A is to B as C is to D."""

from pathlib import Path

import numpy as np
from PIL import Image

from keras_gae import data, plots
from keras_gae._internal.atomic import replacing
from keras_gae._internal.endpoints import autoencoder_of
from keras_gae.cli.loading import load_model
from keras_gae.cli.outputs import check_output


def run(model: str, a: Path, b: Path, c: Path, output: Path, grid: bool, force: bool) -> None:
    check_output(output, force, ".png", ".jpg", *([".pdf", ".svg"] if grid else [".npy"]))
    autoencoder = autoencoder_of(load_model(model))
    if not hasattr(autoencoder, "analogy"):
        raise ValueError(f"This model only measures, and draws nothing. Received: {model}")
    pair = next(data.read_pairs([a, b], autoencoder.image_shape))
    images = [image[None] for image in (pair.x, pair.y, data.read_image(c, pair.x.shape))]
    with replacing(output) as draft:
        if grid:
            plots.analogies(autoencoder, *images).savefig(draft)
        elif output.suffix == ".npy":
            np.save(draft, autoencoder.analogy(*images)[0])
        else:
            _picture(autoencoder.analogy(*images)[0], like=images[2]).save(draft)
    print(f"Wrote {output}")


def _picture(image: np.ndarray, like: np.ndarray) -> Image.Image:
    """8 bits. A float or 12-bit range, which would come out black or white, is stretched."""
    low, high = like.min(), like.max()
    if low < high and not (low >= 0 and 32 < high < 256):
        image = (image - low) * 255 / (high - low)
    return Image.fromarray(np.squeeze(image).round().clip(0, 255).astype("uint8"))
