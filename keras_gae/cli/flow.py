"""`keras-gae flow`: a .flo file and a colour-coded picture for each pair."""

import itertools
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from PIL import Image

from keras_gae import data, motion
from keras_gae._internal.atomic import replacing
from keras_gae._internal.progress import bar
from keras_gae.cli.loading import load_model
from keras_gae.cli.outputs import check_output, check_output_folder
from keras_gae.data.files import destinations, flo, folders, stored
from keras_gae.data.files.readers import Pair
from keras_gae.plots.wheel import flow_colours, top_speed


def run(
    source: Path, second: Path | None, output: Path, scale: float | None, model: str, force: bool
) -> None:
    inputs = [source, second] if second else [source]
    files = [
        output.with_suffix(end) for end in (".flo", ".png") if output.suffix in (".flo", ".png")
    ]
    inside = [source / name for name in folders.image_names(source)] if source.is_dir() else []
    for path in files or [output]:
        destinations.check_apart(path, inputs + inside)
        (check_output if files else check_output_folder)(path, force)
    if not files:
        if output.suffix.lower() in stored.FILE_SUFFIXES:
            raise ValueError(f"The output must be a folder or a .flo file. Received: {output}")
        destinations.check_folder(output, _is_result)
    pairs = data.read_pairs(inputs if second else source)
    first = list(itertools.islice(pairs, 2))  # A bad source fails before the model is loaded.
    if files and len(first) > 1:
        raise ValueError(f"The output of several pairs must be a folder. Received: {output}")
    estimator = load_model(model)
    if not isinstance(estimator, motion.MotionEstimator):
        raise ValueError(f"--model must measure flow, as image-motion does. Received: {model}")

    if files:
        with replacing(files[0]) as field, replacing(files[1]) as picture:
            scale = _write(estimator, first, [(field, picture)], scale, total=1)
    else:
        with replacing(output) as draft:
            draft.mkdir()
            names = ((draft / f"{i:06}.flo", draft / f"{i:06}.png") for i in itertools.count())
            scale = _write(estimator, itertools.chain(first, pairs), names, scale)
    written = " and ".join(map(str, files or [output]))
    print(f"Wrote {written}. Full colour is a movement of {scale:.3g} pixels.")


def _write(
    estimator: Any,
    pairs: Iterable[Pair],
    paths: Iterable[tuple[Path, Path]],
    scale: float | None,
    total: int | None = None,
) -> float:
    """The fields first, so that the pictures can share the scale of the fastest."""
    written, fastest = [], 0.0
    with bar("Measuring", stored.read_ahead(iter(pairs)), " pairs", total=total) as counted:
        for pair, (path, picture) in zip(counted, paths, strict=False):
            field = estimator.estimate(pair.x[None], pair.y[None])["value"][0]
            flo.write(path, field)
            fastest = max(fastest, top_speed(field))
            written.append((path, picture))
    with bar("Colouring", written, " pairs") as counted:
        for path, picture in counted:
            colours = flow_colours(flo.read(path), scale or fastest)
            Image.fromarray(colours).save(picture, "PNG", compress_level=1)
    return scale or fastest


def _is_result(path: Path) -> bool:
    return bool(re.fullmatch(r"\d{6,}\.(flo|png)", path.name)) and all(
        path.with_suffix(end).exists() for end in (".flo", ".png")
    )
