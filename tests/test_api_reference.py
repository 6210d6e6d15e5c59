import runpy
from pathlib import Path
from types import SimpleNamespace

import pytest

DOCS = Path(__file__).parents[1] / "docs"


@pytest.fixture(scope="module")
def script():
    return SimpleNamespace(**runpy.run_path(str(DOCS / "make_api.py")))


def test_the_reference_is_current(script):
    current = script.page() == (DOCS / "api.md").read_text(encoding="utf-8")
    assert current, "A docstring or a signature has changed: run `python docs/make_api.py`."


def test_sections_become_lists_and_examples_become_code(script):
    def function():
        """Add.

        Args:
            a: The first,
                and so on: more.
            **rest: Others.

        Example:
            >>> 1 + 1
            2
        """

    assert script.markdown(function) == (
        "Add.\n\n**Args**\n\n- `a`: The first,\n    and so on: more.\n- `**rest`: Others.\n\n"
        "**Example**\n\n```pycon\n>>> 1 + 1\n2\n```"
    )
