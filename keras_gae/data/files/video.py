"""Video files, through PyAV."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import av
import numpy as np

from keras_gae.data.files import containers
from keras_gae.data.files.conforming import check_size, reading, resize, to_float

# FFmpeg goes by content, not by name, and its playlist formats open other files and URLs.
CONTAINERS = "mov,matroska,avi,mpeg,mpegvideo,mpegts,asf,flv,ogg,mxf,yuv4mpegpipe"


def frames(path: Path) -> Iterator[np.ndarray]:
    """Each frame as a player shows it: upright, with square pixels."""
    with reading(path, av.FFmpegError), opened(path) as (file, stream):
        for frame in decoded(file, stream):
            image = to_float(frame.to_ndarray(format=plain_format(frame.format)))
            size = (frame.height, shown_width(frame, stream))
            yield upright(resize(image, size, image.shape[:2]), frame)


@contextmanager
def opened(path: Path) -> Iterator[tuple[Any, Any]]:
    """A whole video file, and the track that is its film."""

    def open_with(**options: str) -> Any:
        options["format_whitelist"] = CONTAINERS
        return av.open(str(path.absolute()), container_options=options)

    with open_with() as file, path.open("rb") as content:
        container = file.format.name.partition(",")[0]
        containers.check_whole(content, container)
    # A transport stream's programmes may begin anywhere in it.
    options = {"scan_all_pmts": "1"} if container == "mpegts" else {}
    with open_with(**options) as file:
        if not (tracks := file.streams.video):
            raise ValueError("it has no video track")
        if len(tracks) == 1:
            yield file, tracks[0]
            return
        index = _film(file)
    with open_with(**options) as file:
        yield file, file.streams[index]


def _film(file: Any) -> int:
    """The index of the video track with the most frames. Others are covers or previews."""
    places = defaultdict(list)
    for packet in file.demux(file.streams.video):
        if packet.pos is not None:
            places[packet.stream_index].append(packet.pos)
    spans = [(min(track), max(track)) for track in places.values()]
    # In a broadcast format, a track that begins after another has ended was appended.
    if file.format.name.startswith("mpeg") and any(a[0] > b[1] for a in spans for b in spans):
        raise ValueError(containers.JOINED)
    return max((track.index for track in file.streams.video), key=lambda i: len(places[i]))


def decoded(file: Any, stream: Any, decoder: Any = None) -> Iterator[Any]:
    """PyAV's frames of a track, by its own decoder unless another is given."""
    if stream.codec_context is None:
        raise ValueError("FFmpeg has no decoder for its video track")
    check_size(stream.codec_context.height, stream.codec_context.width)
    count = end = 0
    for packet in file.demux(stream):
        try:
            found = decoder.decode(packet) if decoder else packet.decode()
        except av.InvalidDataError:
            found = None
        # Decoders paint over damage, which would be measured as if it were real.
        if found is None or packet.is_corrupt or any(one.is_corrupt for one in found):
            raise ValueError(f"it is damaged, cut short or joined near frame {count}")
        yield from found
        count += len(found)
        end = max(end, (packet.pos or 0) + packet.size)
    if file.format.name == "yuv4mpegpipe" and end < file.size:  # It holds nothing but frames.
        raise ValueError(containers.CUT_SHORT)


def shown_width(frame: Any, stream: Any) -> int:
    """The frame's width in square pixels."""
    width = round(frame.width * float(stream.sample_aspect_ratio or 1))
    check_size(frame.height, max(width, frame.width))
    return width


def plain_format(stored: Any) -> str:
    """The grey or RGB pixel format, of 8 or 16 bits, that holds a stored one."""
    formats = ("gray", "gray16le") if "gray" in stored.name else ("rgb24", "rgb48le")
    return formats[stored.components[0].bits > 8]


def upright(image: np.ndarray, frame: Any) -> np.ndarray:
    """Apply the display matrix, which takes (x, y), with y down, to (ax + cy, bx + dy)."""
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return image
    a, b, _, c, d = np.frombuffer(bytes(matrix), "int32")[:5]
    if abs(b) > abs(a):
        image, a, d = image.swapaxes(0, 1), c, b
    return image[:: -1 if d < 0 else 1, :: -1 if a < 0 else 1]
