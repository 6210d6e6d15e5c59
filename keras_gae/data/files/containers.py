"""Whether a video file is one whole recording, by the lengths that its chunks declare.

FFmpeg does not say: it stops without an error where a file was cut, steps over damage, and
ignores a second file that was appended to the first.
"""

import os
from collections.abc import Callable
from typing import IO, NamedTuple

SUFFIXES = (
    *(".mp4", ".m4v", ".mov", ".3gp", ".mkv", ".webm", ".avi", ".mpg", ".mpeg", ".ts", ".mts"),
    *(".m2ts", ".wmv", ".flv", ".ogv", ".mxf", ".y4m"),
)
HEAD = 282  # Bytes in the longest header, an Ogg page's.
CUT_SHORT = "it is cut short; `ffmpeg -i IN -c copy OUT` keeps the frames that are left"
JOINED = "it is several videos joined end to end; join them with FFmpeg's concat demuxer"


class Chunk(NamedTuple):
    step: int  # To the next header, which is inside a chunk that holds others.
    length: int | None  # How far chunks must go on. None: to the end of the file.
    opens: bool = False  # Only a file's first chunk is of this kind.


def check_whole(file: IO[bytes], container: str) -> None:
    """Raise if the file is cut short, broken or joined. `container` is FFmpeg's name for it."""
    size = file.seek(0, os.SEEK_END)
    if container == "mpegts":
        file.seek(max(size - 2 * 204, 0))
        tail = file.read()
        # The sync bytes of the last two packets: plain, after a time code, or with a checksum.
        layouts = ((188, 188), (188, 192), (204, 204))
        if not any(tail[-last::-step][:2] == b"GG" for last, step in layouts):
            raise ValueError(CUT_SHORT)
    elif container in CHUNKS:
        _follow(file, size, CHUNKS[container])


def _follow(file: IO[bytes], size: int, parse: Callable[[bytes], Chunk | None]) -> None:
    position = promised = 0
    while position < size:
        file.seek(position)
        if (chunk := parse(file.read(HEAD).ljust(HEAD, b"\0"))) is None:
            if position < promised <= size:
                raise ValueError(f"it is damaged or cut short near byte {position:,}")
            break  # Cameras append notes and padding.
        if chunk.opens and position:
            raise ValueError(JOINED)
        promised = max(promised, size if chunk.length is None else position + chunk.length)
        position += chunk.step
    if promised > size:
        raise ValueError(CUT_SHORT)


def _mp4(head: bytes) -> Chunk | None:
    length, kind = int.from_bytes(head[:4]), head[4:8]
    length = int.from_bytes(head[8:16]) if length == 1 else length
    if length < 8:
        return None
    # Frames follow a fragment's index. A box of another kind may be a camera's note.
    needed = {b"mdat": length, b"moov": length, b"moof": length + 1}.get(kind, 0)
    return Chunk(length, needed, opens=kind == b"ftyp")


def _matroska(head: bytes) -> Chunk | None:
    name_bytes = 9 - head[0].bit_length()
    size_bytes = 9 - head[name_bytes].bit_length()
    if name_bytes > 4 or size_bytes > 8:
        return None
    name, start, unknown = head[:name_bytes].hex(), name_bytes + size_bytes, 128**size_bytes - 1
    size = int.from_bytes(head[name_bytes:start]) & unknown
    if name in ("18538067", "1f43b675"):  # The segment, and its clusters of frames.
        return Chunk(start, None if size == unknown else start + size)
    return Chunk(start + size, start + size, opens=name == "1a45dfa3")


def _avi(head: bytes) -> Chunk | None:
    size = int.from_bytes(head[4:8], "little")
    if head[:4] != b"RIFF" or size in (0, 2**32 - 1):  # What was written to a pipe has no length.
        return None
    return Chunk(8 + size + size % 2, 8 + size, opens=head[8:12] == b"AVI ")


def _asf(head: bytes) -> Chunk | None:
    length, name = int.from_bytes(head[16:24], "little"), head[:4].hex()
    # The header, the data and two kinds of index.
    if length < 24 or name not in ("3026b275", "3626b275", "90080033", "d329e2d6"):
        return None
    return Chunk(length, length, opens=name == "3026b275")


def _flv(head: bytes) -> Chunk | None:
    if head[:3] == b"FLV":
        return Chunk(int.from_bytes(head[5:9]) + 4, None, opens=True)
    length = 15 + int.from_bytes(head[1:4])
    return Chunk(length, length) if head[0] & 31 in (8, 9, 18) else None


def _ogg(head: bytes) -> Chunk | None:
    length, is_last = 27 + head[26] + sum(head[27 : 27 + head[26]]), bool(head[5] & 4)
    return Chunk(length, length + (not is_last)) if head[:4] == b"OggS" else None


def _mxf(head: bytes) -> Chunk | None:
    if head[:4].hex() != "060e2b34":
        return None
    start = 17 + max(head[16] - 128, 0)
    length = start + (int.from_bytes(head[17:start]) if start > 17 else head[16])
    if head[8:14].hex() == "0d0102010102":  # The header, which says where the footer is.
        return Chunk(length, int.from_bytes(head[start + 24 : start + 32]) + 1, opens=True)
    return Chunk(length, length)


CHUNKS = {
    "mov": _mp4,
    "matroska": _matroska,
    "avi": _avi,
    "asf": _asf,
    "flv": _flv,
    "ogg": _ogg,
    "mxf": _mxf,
}
