"""Imports point one way, as docs/development.md says."""

import ast
from pathlib import Path

import pytest

import keras_gae

ROOT = Path(keras_gae.__file__).parent
ROWS = [
    ["_internal"],
    ["layers", "optimizers", "regularizers"],
    ["models"],
    ["estimation", "evaluation", "data", "transforms"],
    ["motion"],
    ["experiments", "plots", "zoo", "migrations", "sklearn"],
    ["cli"],
]
HEIGHTS = {part: height for height, row in enumerate(ROWS) for part in row}


def imported_parts(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("keras_gae"):
            yield from (f"{node.module}.{alias.name}".split(".")[1] for alias in node.names)


@pytest.mark.parametrize("part", HEIGHTS)
def test_a_part_imports_nothing_from_above(part):
    paths = [*ROOT.glob(f"{part}.py"), *ROOT.glob(f"{part}/**/*.py")]
    assert paths
    used = {other for path in paths for other in imported_parts(path)}
    # A name of the package's own top level counts as one of the row of `zoo`.
    assert not [other for other in used if HEIGHTS.get(other, HEIGHTS["zoo"]) > HEIGHTS[part]]
