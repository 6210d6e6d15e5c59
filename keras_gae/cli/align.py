"""`keras-gae align`: a folder, a stack or a video, with every frame moved onto one of them."""

from pathlib import Path

import numpy as np

from keras_gae.cli.loading import load_model
from keras_gae.cli.outputs import check_output, check_output_folder
from keras_gae.estimation.judge import SURE
from keras_gae.motion import files

MOST_NAMED = 10


def run(
    source: Path,
    output: Path,
    reference: int,
    transform: str,
    mask: Path | None,
    model: str,
    force: bool,
) -> None:
    files.check_paths(source, output, mask)
    (check_output_folder if source.is_dir() else check_output)(output, force)
    check_output(table := files.table_path(output), force)
    aligner = load_model(model)
    if not hasattr(aligner, "follow"):
        raise ValueError(f"--model must be an aligner, such as image-alignment. Received: {model}")
    confidence = files.align_files(aligner, source, output, reference, transform, mask)[
        "confidence"
    ]
    failed = np.flatnonzero(confidence < SURE).tolist()
    print(f"Wrote {output} and {table}.")
    named = ", ".join(map(str, failed[:MOST_NAMED])) + ", ..." * (len(failed) > MOST_NAMED)
    left = f", and are left unmoved: {named}" if failed else "."
    print(f"{len(failed)} of {len(confidence)} frames could not be aligned{left}")
