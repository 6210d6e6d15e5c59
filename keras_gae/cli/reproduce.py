"""`keras-gae reproduce`: the papers' experiments."""

import contextlib
import sys
from typing import Any

from keras_gae import experiments


def run(list_only: bool, **options: Any) -> None:
    if list_only:
        print(*experiments.matching(options["names"], options["quick"]), sep="\n")
        return
    with contextlib.redirect_stdout(sys.stderr):
        report = experiments.reproduce(**options)
    print(f"Wrote {report}")
