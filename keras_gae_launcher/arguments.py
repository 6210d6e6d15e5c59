"""The arguments of `keras-gae`. Each command passes its own to `keras_gae.cli.COMMAND.run`."""

import argparse
import math
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

MODEL = "a name from `keras-gae zoo`, or a .keras file"
SOURCE = "a folder of images, a video, a TIFF stack, an .npy or .npz file, or a CSV list of pairs"


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"keras-gae: error: {message} (see `{self.prog} --help`)\n")


def within(low: float, high: float = math.inf, kind: type = int) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not low <= kind(text) < high + 1:
            limits = f"at least {low}" if high == math.inf else f"from {low} to {high}"
            raise argparse.ArgumentTypeError(f"must be {limits}, not {text}")
        return kind(text)

    return number


def existing(text: str) -> Path:
    if not Path(text).exists():
        raise argparse.ArgumentTypeError(f"no such file or folder: {text}")
    return Path(text)


def positive(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise argparse.ArgumentTypeError(f"must be above 0, not {text}")
    return float(text)


def parser() -> Parser:
    top = Parser(prog="keras-gae", description="Measure how one image was turned into another.")
    commands = top.add_subparsers(dest="command", metavar="COMMAND", required=True)

    def command(name: str, summary: str, writes: bool = True) -> Callable[..., object]:
        one = commands.add_parser(name, help=summary, description=f"keras-gae {name}: {summary}.")
        shared = one.add_argument_group("general options").add_argument
        if writes:
            shared("--force", action="store_true", help="replace the output if it exists")
        shared("--debug", action="store_true", help="show tracebacks and TensorFlow's messages")
        return one.add_argument

    add = command("demo", "train on built-in digits, with and without CIR, and draw analogies")
    add("-o", "--output", type=Path, help="the picture (default: a new file, analogies.png)")
    add("--epochs", type=within(1), default=15, help="of each model (default: %(default)s)")

    add = command("train", "train a model on your own images")
    add("source", type=Path, metavar="SOURCE", help=SOURCE)
    add("-o", "--output", type=Path, default="model.keras", help="(default: %(default)s)")
    add(
        "--transform",
        choices=["rotation", "shift", "scale"],
        help="make pairs by transforming each image, and learn to measure that "
        "(default: each frame and the next, or the pairs as listed)",
    )
    add(
        "--partners",
        action="store_true",
        help="with --transform: use each transformation on two images, and tell the model which",
    )
    add(
        "--steady",
        action="store_true",
        help="the frames move at one rate, so pairs that are equally far apart are partners",
    )
    add(
        "--gaps",
        type=int,
        nargs="+",
        metavar="N",
        help="pair each frame with those so many later (default: 1; with --steady, -4 to 4)",
    )
    add(
        "--encoder",
        choices=["conv"],
        help="put a convolutional network before the filters, for solid objects (default: none)",
    )
    add(
        "--period",
        type=within(0, kind=float),
        help="of the listed values, or 0 if they are not cyclic "
        "(default: 360 for a column named like an angle, else 0)",
    )
    add("--size", type=within(8, 128), default=32, help="in pixels (default: %(default)s)")
    add("--colour", "--color", action="store_true", help="keep colour (default: grey)")
    add("--epochs", type=within(1), default=20, help="(default: %(default)s)")
    add(
        "--steps",
        type=within(1),
        default=200,
        help="batches of up to 250 pairs in an epoch (default: %(default)s)",
    )
    add("--seed", type=within(0, 2**31 - 1), default=0, help="(default: %(default)s)")

    add = command("estimate", "measure two images, or each step of a folder, a video or a list")
    add("model", metavar="MODEL", help=MODEL)
    add("sources", type=Path, nargs="+", metavar="SOURCE", help=f"two or more images; or {SOURCE}")
    for style in ("csv", "json"):
        add(f"--{style}", dest="style", action="store_const", const=style, help="not a table")
    add("-o", "--output", type=Path, help="a file to write, such as steps.csv or steps.json")

    add = command("align", "align the frames of a folder, a TIFF stack or a video to one of them")
    add("source", type=existing, metavar="SOURCE", help="a folder, a TIFF stack or a video")
    add(
        "-o",
        "--output",
        type=Path,
        required=True,
        help="of the same kind; the matrices go into a CSV file beside it",
    )
    add(
        "--reference",
        type=int,
        default=0,
        metavar="N",
        help="the frame that stays as it is: 0 is the first, -1 the last (default: %(default)s)",
    )
    add(
        "--transform",
        choices=["auto", "shift", "rigid", "similarity", "affine", "homography"],
        default="auto",
        help="what may be undone (default: the simplest that explains each frame)",
    )
    add(
        "--mask",
        type=existing,
        metavar="FILE",
        help="a picture of the reference's size, white where pixels count",
    )
    add("--model", default="image-alignment", help=f"{MODEL} (default: %(default)s)")

    add = command("flow", "write the optical flow of two images, or of each step of a source")
    add("source", type=existing, metavar="SOURCE", help=f"the first image; or {SOURCE}")
    add("second", type=existing, nargs="?", metavar="SECOND", help="the second image")
    add(
        "-o",
        "--output",
        type=Path,
        required=True,
        help="a folder; or for one pair a .flo file, with its .png picture beside it",
    )
    add(
        "--scale",
        type=positive,
        metavar="PIXELS",
        help="the movement that gets full colour (default: that of the fastest pair)",
    )
    add("--model", default="image-motion", help=f"{MODEL} (default: %(default)s)")

    add = command("analogy", "draw D such that A is to B as C is to D")
    add("model", metavar="MODEL", help=MODEL)
    for name in "abc":
        add(name, type=Path, metavar=name.upper(), help="an image")
    add("-o", "--output", type=Path, default="analogy.png", help="(default: %(default)s)")
    add("--grid", action="store_true", help="draw all four images, not D alone")

    add = command("export", "write a model for serving, with raw pixels as its input")
    add("model", metavar="MODEL", help=MODEL)
    add("output", type=Path, metavar="PATH", help="a SavedModel folder, or a .tflite or .onnx file")

    add = command("zoo", "list the pretrained models, or describe one", writes=False)
    add("name", nargs="?", metavar="NAME")

    add = command("reproduce", "run the papers' experiments again", writes=False)
    add("names", nargs="*", metavar="NAME", help="a recipe, or a pattern with * (default: all)")
    add("--list", dest="list_only", action="store_true", help="only list the recipes")
    add("--quick", action="store_true", help="check that they run, on tiny settings")
    add("-o", "--out", type=Path, help="a folder (default: results, or results-quick)")
    for name in ("mnist", "norb"):
        add(f"--{name}", type=Path, metavar="PATH", help="the original files' folder, or an .npz")
    return top
