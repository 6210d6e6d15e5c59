"""Which files are images, and their order in a folder."""

import os
import re
from pathlib import Path

SUFFIXES = (
    *(".png", ".apng", ".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".bmp", ".gif", ".webp"),
    *(".pbm", ".pgm", ".ppm", ".pnm", ".avif", ".jp2", ".j2k", ".jpf", ".jpx"),
    *(".tif", ".tiff", ".btf", ".tf8", ".lsm", ".stk"),
)
# Images that no reader here decodes: from phones and editors, raw from cameras, and from science.
UNREADABLE = (
    *(".heic", ".heif", ".hif", ".jxl", ".jxr", ".wdp", ".psd", ".xcf", ".tga", ".pcx", ".qoi"),
    *(".raw", ".dng", ".cr2", ".cr3", ".crw", ".nef", ".nrw", ".arw", ".sr2", ".srf", ".raf"),
    *(".orf", ".rw2", ".rwl", ".pef", ".srw", ".x3f", ".3fr", ".fff", ".iiq", ".erf", ".kdc"),
    *(".dcr", ".mef", ".mos", ".mrw", ".gpr", ".exr", ".hdr", ".pfm", ".pam", ".dpx", ".sgi"),
    *(".dcm", ".fits", ".fit", ".fts", ".czi", ".nd2", ".lif", ".oib", ".dm3", ".dm4", ".mrc"),
)


def image_names(folder: Path) -> list[str]:
    """The names of a folder's images in natural order, where 2 precedes 10."""
    entries = (entry for entry in os.scandir(folder) if entry.name[0] != "." and not entry.is_dir())
    files = sorted((entry.name for entry in entries), key=_natural)
    names = [name for name in files if name.lower().endswith(SUFFIXES)]
    stems = set(map(_stem, names))
    for name in files:
        # A copy that can be read, as with RAW beside JPEG, stands in for it.
        if name.lower().endswith(UNREADABLE) and not {_stem(name), name.casefold()} & stems:
            raise ValueError(
                "This kind of image cannot be read: save a PNG, TIFF or JPEG copy of the same "
                f"name beside it, or move it away. Received: {folder / name}"
            )
    if not names:
        raise ValueError(
            f"The folder holds no images ({' '.join(SUFFIXES)}); its subfolders are not searched. "
            f"Received: {folder}"
        )
    return names


def _stem(name: str) -> str:
    return name.rpartition(".")[0].casefold()


def _natural(name: str) -> tuple[list, str]:
    parts = re.split(r"(\d+)", _stem(name))
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], name
