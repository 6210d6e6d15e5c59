"""`keras-gae export`: a model for serving."""

from pathlib import Path

from keras_gae._internal import serving
from keras_gae.cli.loading import load_model
from keras_gae.cli.outputs import check_output


def run(model: str, output: Path, force: bool) -> None:
    if output.is_file():
        check_output(output, force)
    elif serving.is_saved_model(output) and not force:  # `export` itself refuses other folders.
        raise FileExistsError(f"The output exists; --force replaces it. Received: {output}")
    formats = {suffix: name for name, suffix in serving.SUFFIXES.items()}
    loaded = load_model(model)
    loaded.export(output, format=formats.get(output.suffix, formats[""]), verbose=False)
    sizes = zip(loaded.image_shape, ("height", "width", "channels"), strict=False)
    shape = [str(size or name) for size, name in sizes]
    if len(shape) == 1:
        print(f"Wrote {output}, which takes float32 (n, {shape[0]}).")
    else:
        print(f"Wrote {output}, which takes uint8 (n, {', '.join([*shape, '1'][:3])}).")
