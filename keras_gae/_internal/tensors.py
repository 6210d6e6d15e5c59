"""The name that annotations use for a tensor of whichever backend is running."""

from typing import Any

Tensor = Any
