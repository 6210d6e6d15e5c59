"""Which video encoder and pixel format keep what a source holds."""

from typing import Any

import av

H264, HEVC = "libx264", "libx265"
# What a container takes besides or instead of H.264, the most widely played first.
BY_SUFFIX = {
    ".mp4": (H264, HEVC, "ffv1"),
    ".mov": (H264, "prores_ks", HEVC, "png"),
    ".mkv": (H264, "ffv1", HEVC),
    ".avi": (H264, "ffv1"),
    ".webm": ("libvpx-vp9",),
    ".ogv": ("libvpx",),
    ".wmv": ("wmv2",),
    ".y4m": ("wrapped_avframe",),
    **dict.fromkeys((".mpg", ".mpeg", ".mxf"), ("mpeg2video",)),
}
VPX = {"deadline": "realtime", "cpu-used": "8", "auto-alt-ref": "0", "lag-in-frames": "0"}
# Fast, and with little loss.
OPTIONS = {
    H264: {"preset": "superfast", "crf": "16"},
    HEVC: {"preset": "ultrafast", "crf": "16", "x265-params": "log-level=none"},
    "libvpx-vp9": VPX | {"crf": "12", "b": "0"},
    "libvpx": VPX | {"qmin": "4", "qmax": "8", "b": "1G"},
    "mpeg2video": {"qmin": "2", "qmax": "2"},
    "wmv2": {"qmin": "2", "qmax": "2"},
}


def choose(suffix: str, source: Any, stored: Any, width: int, height: int) -> tuple[str, str]:
    """The names of an encoder and a pixel format, for frames of the codec `source`.

    Its own codec comes first, and a source that lost nothing loses nothing now, if possible.
    """
    codecs = [av.Codec(name, "w") for name in BY_SUFFIX.get(suffix, (H264,))]
    codecs.sort(key=lambda codec: (codec.id != source.id, codec.lossy and not source.lossy))
    for codec in codecs:
        layouts = [one for one in codec.video_formats or [stored] if _holds(one, stored)]
        if codec.name in (H264, HEVC):  # They subsample the colours of even sizes only.
            layouts = [one for one in layouts if _divides(one, width, height)]
        if layouts:
            return codec.name, min(layouts, key=lambda one: _distance(one, stored)).name
    raise ValueError(
        f"A {suffix} file cannot hold these pixels: write an .mkv file. Received: {stored.name}"
    )


def bits(layout: Any) -> int:
    return layout.components[0].bits


def has_alpha(layout: Any) -> bool:
    return any(component.is_alpha for component in layout.components)


def _is_colour(layout: Any) -> bool:
    return len(layout.components) > 2 or layout.has_palette


def _holds(layout: Any, stored: Any) -> bool:
    return (
        bits(layout) >= bits(stored)
        and has_alpha(layout) >= has_alpha(stored)
        and _is_colour(layout) >= _is_colour(stored)
        and not (layout.has_palette or layout.is_bayer or layout.is_bit_stream)
    )


def _subsampling(layout: Any) -> tuple[int, int]:
    return 4 // layout.chroma_width(4), 4 // layout.chroma_height(4)


def _divides(layout: Any, width: int, height: int) -> bool:
    across, down = _subsampling(layout)
    return not (width % across or height % down)


def _distance(layout: Any, stored: Any) -> tuple:
    """The stored format itself, or else the smallest of those most like it."""
    return (
        layout.name != stored.name,
        _subsampling(layout) > _subsampling(stored),
        bits(layout),
        layout.is_rgb != (stored.is_rgb or stored.has_palette),
        layout.bits_per_pixel,
    )
