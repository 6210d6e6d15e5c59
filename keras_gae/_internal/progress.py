"""Progress bars, which go to standard error."""

import sys
from collections.abc import Iterable
from typing import Any

from tqdm import tqdm


def bar(
    description: str, items: Iterable | None = None, unit: str = "step", **options: Any
) -> tqdm:
    """A bar that is redrawn only now and then in a log file."""
    interval = 0.1 if sys.stderr.isatty() else 5
    return tqdm(items, description, unit=unit, mininterval=interval, file=sys.stderr, **options)
