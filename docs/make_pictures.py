"""Draw the README's pictures: `python docs/make_pictures.py [MNIST_FOLDER]`. Needs scikit-image."""

import contextlib
import runpy
import sys
import tempfile
from pathlib import Path

import numpy as np
import skimage
from matplotlib.figure import Figure

from keras_gae import data, plots, zoo
from keras_gae.plots.wheel import flow_colours, top_speed

DOCS = Path(__file__).resolve().parent
SIZE, DPI, COUNT = (3.6, 2.7), 130, 6


def strips(rows: dict[str, np.ndarray], white: float) -> Figure:
    figure = Figure(figsize=SIZE, layout="constrained")
    for axes, (name, images) in zip(figure.subplots(len(rows)), rows.items(), strict=True):
        axes.imshow(np.hstack(images[:COUNT]), "gray", vmin=0, vmax=white)
        axes.set(xticks=[], yticks=[len(images[0]) / 2], yticklabels=[name])
        axes.tick_params(length=0)
    return figure


def analogies(files: str | None = None) -> Figure:
    digits = data.load("mnist", "test", count=2 * COUNT, files=files)
    a, c = np.split(digits, 2)
    b = [skimage.transform.rotate(z, 50 * i + 40, preserve_range=True) for i, z in enumerate(a)]
    d = zoo.load("mnist-rotation").autoencoder.analogy(a, b, c)
    return strips({"a": a, "is to b": np.array(b), "as c": c, "is to d": d}, 255)


def cir() -> Figure:
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        rows = runpy.run_path(str(DOCS.parent / "tutorials/cir_in_your_model.py"))["rows"]
    names = {"a": "a", "b": "is to b", "c": "as c", "without": "plain", "with CIR": "with CIR"}
    return strips({label: rows[name].reshape(-1, 16, 16) for name, label in names.items()}, 1)


def frames() -> Figure:
    x, y, _ = (z[::2, ::2] for z in skimage.data.stereo_motorcycle())
    flow = zoo.load("image-motion").estimate(x, y)["value"][0]
    pose = skimage.transform.ProjectiveTransform([[0.7, 0.4, 0], [-0.3, 0.7, 90], [3e-4, 0, 1]])
    other = skimage.transform.warp(x, pose, order=3, preserve_range=True).astype("uint8")
    matrix = zoo.load("image-alignment").estimate(x, other)["matrix"][0]
    after = plots.alignment(x, other, matrix).axes[1].images[0].get_array()
    pictures = {"a frame": x, "another view": other, "aligned": after}
    pictures["optical flow"] = flow_colours(flow, top_speed(flow))
    figure = Figure(figsize=SIZE, layout="constrained")
    for axes, (name, picture) in zip(figure.subplots(2, 2).flat, pictures.items(), strict=True):
        axes.imshow(picture)
        axes.set_title(name, fontsize=10, pad=3)
        axes.set_axis_off()
    return figure


if __name__ == "__main__":
    figures = {"analogies": analogies(*sys.argv[1:]), "cir": cir(), "frames": frames()}
    for name, figure in figures.items():
        figure.savefig(DOCS / f"{name}.png", dpi=DPI)
