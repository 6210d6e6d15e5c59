"""A video's frames at their own depth, and written back with its times, colours and sound."""

import heapq
import itertools
from collections import deque
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.video.reformatter import ColorRange, Interpolation, VideoReformatter

from keras_gae.data.files import containers, encoders, video
from keras_gae.data.files.conforming import reading
from keras_gae.data.files.stored import Frame, overlapped

SUFFIXES = containers.SUFFIXES
# Without the flags, a conversion to RGB and back darkens the picture by a level.
EXACT = Interpolation.BICUBIC | Interpolation.ACCURATE_RND
EXACT |= Interpolation.FULL_CHR_H_INT | Interpolation.FULL_CHR_H_INP
RGB, BT601 = 0, 6  # FFmpeg's numbers of colour matrices.
# Containers that count time in frames, or whose encoder does.
STEADY = ("avi", "mpeg", "mxf", "ogv", "yuv4mpegpipe")


def read(source: Path) -> Iterator[Frame]:
    """Frames as a player shows them, upright and with square pixels: grey, RGB or RGBA."""
    converter = VideoReformatter()
    with reading(source, av.FFmpegError), video.opened(source) as (file, track):
        seconds = (file.duration or 0) / av.time_base
        total = track.frames or round(seconds * float(track.guessed_rate or 0)) or None
        slots = _slots(source) if file.format.name == "avi" else None
        index = -1
        for index, frame in enumerate(video.decoded(file, track, _alpha_decoder(track))):
            frame.pts = next(slots, None) if slots else frame.pts
            width, plain = video.shown_width(frame, track), _plain_format(frame.format)
            shown = converter.reformat(
                frame, width, format=plain, interpolation=EXACT, src_color_range=frame.color_range
            )
            pixels = video.upright(shown.to_ndarray(), frame)
            yield Frame(f"{source.name}[{index}]", pixels, total, frame)
        if index < 0:
            raise ValueError("it holds no images")


def write(source: Path, draft: Path, frames: Iterator[Frame]) -> None:
    first = next(frames)
    try:
        with video.opened(source) as (file, track), av.open(str(draft), "w") as copy:
            copy.metadata.update(file.metadata)
            film = _Film(copy, track, first)
            sound = _copied(file, copy)
            copy.set_chapters(file.chapters())
            encoded = overlapped(film.encode, itertools.chain([first], frames, [None]))
            packets = heapq.merge(itertools.chain.from_iterable(encoded), sound, key=_seconds)
            deque(map(copy.mux_one, packets), 0)
    except av.FFmpegError as error:
        raise ValueError(
            f"FFmpeg cannot write this video as {draft.suffix} ({error.strerror}); .mkv takes "
            f"most kinds of pictures and sound. Received: {source}"
        ) from error


class _Film:
    """The new video track, made like the old one."""

    def __init__(self, copy: Any, track: Any, first: Frame) -> None:
        stored, self.converter = first.storage, VideoReformatter()
        width, height = stored.width, stored.height
        aspect = Fraction(track.sample_aspect_ratio or 1)
        if video.upright(np.empty((1, 2)), stored).shape == (2, 1):
            width, height, aspect = height, width, 1 / aspect
        codec, layout = encoders.choose(
            Path(copy.name).suffix.lower(), track.codec_context.codec, stored.format, width, height
        )
        rate = Fraction(track.guessed_rate or track.average_rate or 25)
        self.tick = 1 / rate if copy.format.name in STEADY else Fraction(track.time_base)
        self.step = max(round(1 / rate / self.tick), 1)
        self.last: int | None = None
        self.track = copy.add_stream(codec, rate, encoders.OPTIONS.get(codec, {}))
        self.track.time_base = self.tick
        self.track.metadata.update(track.metadata)
        settings = self.track.codec_context
        settings.width, settings.height, settings.pix_fmt = width, height, layout
        settings.time_base, settings.sample_aspect_ratio = self.tick, aspect
        settings.thread_type, settings.max_b_frames = "AUTO", 0
        settings.color_primaries, settings.color_trc = stored.color_primaries, stored.color_trc
        settings.colorspace, settings.color_range = stored.colorspace, stored.color_range
        if av.VideoFormat(layout).is_rgb:
            settings.colorspace, settings.color_range = RGB, ColorRange.JPEG
        elif stored.format.is_rgb or stored.format.has_palette:
            settings.colorspace, settings.color_range = BT601, ColorRange.MPEG
        self.durations: dict[int, int] = {}

    def encode(self, frame: Frame | None) -> list[Any]:
        """The packets that are ready. `None` ends the track."""
        packets = self.track.encode(frame and self._converted(frame))
        for packet in packets:
            packet.duration = self.durations.pop(packet.pts, self.step)
        return packets

    def _converted(self, frame: Frame) -> Any:
        stored, settings = frame.storage, self.track.codec_context
        pixels = np.ascontiguousarray(frame.pixels)
        plain = av.VideoFrame.from_ndarray(pixels, _plain_format(stored.format))
        plain.colorspace = settings.colorspace
        ranges = stored.color_range, settings.color_range
        if pixels.ndim == 3:  # RGB fills its range. Unless it says so, YUV does not.
            ranges = ColorRange.JPEG, settings.color_range or ColorRange.MPEG
        new = self.converter.reformat(
            plain,
            settings.width,
            settings.height,
            settings.pix_fmt,
            interpolation=EXACT,
            src_color_range=ranges[0],
            dst_color_range=ranges[1],
        )
        ticks = Fraction(stored.time_base or self.tick) / self.tick
        time = None if stored.pts is None else round(stored.pts * ticks)
        if time is None or (self.last is not None and time <= self.last):
            time = 0 if self.last is None else self.last + (self.step if time is None else 1)
        new.pts, new.time_base, self.last = time, self.tick, time
        self.durations[time] = round((stored.duration or 0) * ticks) or self.step
        return new


def _copied(file: Any, copy: Any) -> Iterator[Any]:
    """Add the tracks of sound and subtitles, and give their packets."""
    tracks = [*file.streams.audio]
    if Path(file.name).suffix.lower() == Path(copy.name).suffix.lower():
        tracks += file.streams.subtitles  # Each container has its own kinds.
    twins = {}
    for track in tracks:
        twins[track.index] = twin = copy.add_stream_from_template(track, opaque=True)
        twin.metadata.update(track.metadata)
        twin.disposition = track.disposition

    def packets() -> Iterator[Any]:
        for packet in file.demux(tracks) if tracks else ():
            if packet.size:
                packet.stream = twins[packet.stream_index]
                yield packet

    return packets()


def _seconds(packet: Any) -> float:
    return float((packet.dts or packet.pts or 0) * packet.time_base)


def _slots(source: Path) -> Iterator[int]:
    """An AVI file has no times but its packets' places. FFmpeg's guesses may be out of order."""
    with video.opened(source) as (file, track):
        yield from (packet.dts for packet in file.demux(track) if packet.size)


def _plain_format(stored: Any) -> str:
    if encoders.has_alpha(stored):
        return "rgba64le" if encoders.bits(stored) > 8 else "rgba"
    return video.plain_format(stored)


def _alpha_decoder(track: Any) -> Any:
    """WebM keeps alpha beside the frames, where only libvpx looks for it."""
    if {key.lower(): value for key, value in track.metadata.items()}.get("alpha_mode") != "1":
        return None
    name = {"vp8": "libvpx", "vp9": "libvpx-vp9"}.get(track.codec_context.name)
    return name and av.CodecContext.create(name, "r")
