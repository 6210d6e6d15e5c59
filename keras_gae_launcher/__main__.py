"""The console entry point."""

import faulthandler
import importlib
import io
import logging
import os
import signal
import sys
import warnings
from collections.abc import Sequence

from keras_gae_launcher.arguments import parser

# What the library raises for bad input. Anything else is a bug, and keeps its traceback.
MISTAKES = (ValueError, OSError, ImportError)


def main() -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):  # Its encoding may lack a sign, such as ≤.
        sys.stdout.reconfigure(errors="backslashreplace")
    arguments = parser().parse_args()
    if arguments.debug:
        return run(sys.argv[1:], mistakes=())
    silence_libraries()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Unwind, so that drafts are removed.
    return run(sys.argv[1:])


def run(argv: Sequence[str], mistakes: tuple[type[Exception], ...] = MISTAKES) -> int:
    """Run one command, and return its exit status."""
    options = vars(parser().parse_args(argv))
    command = options.pop("command")
    del options["debug"]
    try:
        importlib.import_module(f"keras_gae.cli.{command}").run(**options)
        sys.stdout.flush()
    except KeyboardInterrupt:
        advice = " The same command resumes." if command == "train" else ""
        print(f"keras-gae: interrupted.{advice}", file=sys.stderr)
        return 130
    except BrokenPipeError:  # The reader, such as `head`, has had enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except mistakes as error:
        print("keras-gae: error:", *str(error).split(), file=sys.stderr)
        return 1
    return 0


def silence_libraries() -> None:
    """Give Python a private copy of standard error: C++ code logs straight to descriptor 2."""
    sys.stderr = os.fdopen(os.dup(2), "w", 1, sys.stderr.encoding, "backslashreplace")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    faulthandler.enable(sys.stderr)  # A crash in that code must still leave a trace.
    logging.disable(logging.WARNING)
    logging.getLogger("tifffile").disabled = True  # What it logs, the reader raises.
    warnings.filterwarnings("ignore", module=r"(keras|tensorflow\w*|jax|google|PIL)(\.|$)")
    warnings.formatwarning = lambda message, *_, **__: f"keras-gae: warning: {message}\n"


if __name__ == "__main__":
    sys.exit(main())
