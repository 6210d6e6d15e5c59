"""Video files, through PyAV."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from keras_gae.data.files.pixels import check_size, reading, resize, to_float

SUFFIXES = (
    *(".mp4", ".m4v", ".mov", ".3gp", ".mkv", ".webm", ".avi", ".mpg", ".mpeg", ".ts", ".mts"),
    *(".m2ts", ".wmv", ".flv", ".ogv", ".mxf", ".y4m"),
)
# FFmpeg goes by content, not by name, and its playlist formats open other files and URLs.
CONTAINERS = "mov,matroska,avi,mpeg,mpegvideo,mpegts,asf,flv,ogg,mxf,yuv4mpegpipe"


def frames(path: Path) -> Iterator[np.ndarray]:
    """Each frame as a player shows it: upright, with square pixels."""
    import av

    options = {"format_whitelist": CONTAINERS}
    with (
        reading(path, av.FFmpegError),
        av.open(str(path.absolute()), container_options=options) as file,
    ):
        if not file.streams.video:
            raise ValueError("it has no video track")
        stream = file.streams.video[0]
        check_size(stream.height, stream.width)
        count = 0
        for packet in file.demux(stream):
            try:
                decoded = packet.decode()
            except av.InvalidDataError:
                decoded = None
            # Decoders paint over damage, which would be measured as if it were real.
            if decoded is None or packet.is_corrupt or any(one.is_corrupt for one in decoded):
                raise ValueError(f"it is damaged or cut short near frame {count}")
            for frame in decoded:
                yield _upright(_pixels(frame, float(stream.sample_aspect_ratio or 1)), frame)
                count += 1


def _pixels(frame: Any, pixel_aspect: float) -> np.ndarray:
    width = round(frame.width * pixel_aspect)
    check_size(frame.height, max(width, frame.width))
    deep = frame.format.components[0].bits > 8
    formats = ("gray", "gray16le") if "gray" in frame.format.name else ("rgb24", "rgb48le")
    image = to_float(frame.to_ndarray(format=formats[deep]))
    return resize(image, (frame.height, width), image.shape[:2])


def _upright(image: np.ndarray, frame: Any) -> np.ndarray:
    """Apply the display matrix, which takes (x, y), with y down, to (ax + cy, bx + dy)."""
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return image
    a, b, _, c, d = np.frombuffer(bytes(matrix), "int32")[:5]
    if abs(b) > abs(a):
        image, a, d = image.swapaxes(0, 1), c, b
    return image[:: -1 if d < 0 else 1, :: -1 if a < 0 else 1]
