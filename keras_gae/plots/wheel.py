"""The Middlebury benchmark's colours for optical flow: hue is direction, and saturation speed."""

import numpy as np

# Red, yellow, green, cyan, blue, magenta and red again, clockwise from the right. Their steps
# differ, because the eye tells more shades apart between some than between others.
HUES = np.array([(1, 0, 0), (1, 1, 0), (0, 1, 0), (0, 1, 1), (0, 0, 1), (1, 0, 1), (1, 0, 0)])
PLACES = np.cumsum([0, 15, 6, 4, 11, 13, 6]) / 54  # The benchmark's wheel ends one step early.


def top_speed(field: np.ndarray) -> float:
    """The speed in pixels that few points exceed, so that some wild ones do not set the scale."""
    return max(float(np.quantile(np.hypot(field[..., 0], field[..., 1]), 0.99)), 0.1)


def flow_colours(field: np.ndarray, scale: float) -> np.ndarray:
    """8-bit RGB: white at rest, and in full colour from a movement of `scale` pixels."""
    right, down = field[..., 0], field[..., 1]
    turns = np.arctan2(down, right) / (2 * np.pi) % 1
    hues = np.stack([np.interp(turns, PLACES, channel) for channel in HUES.T], axis=-1)
    saturation = np.minimum(np.hypot(right, down) / scale, 1)[..., None]
    return (255 * (1 - saturation * (1 - hues))).round().astype("uint8")
