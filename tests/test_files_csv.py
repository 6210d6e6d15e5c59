"""Lists of pairs, as people and spreadsheets write them."""

import csv

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from keras_gae import data

pytestmark = pytest.mark.core

LEVELS = {"007.png": 1, "7.png": 2, "1e3.png": 3, "img/café, 2.png": 4}
PLAIN = 'x,y,value\n007.png,7.png,1.5\n1e3.png,"img/café, 2.png",-20\n'
EXPECTED = [(1, 2, [1.5]), (3, 4, [-20])]


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("list")
    (folder / "img").mkdir()
    for name, level in LEVELS.items():
        Image.new("L", (4, 4), level).save(folder / name)

    def read(content, encoding="utf-8"):
        if isinstance(content, str):
            (folder / "pairs.csv").write_bytes(content.encode(encoding))
        else:
            with (folder / "pairs.csv").open("w", newline="", encoding=encoding) as file:
                content(file)
        pairs = data.read_pairs(folder / "pairs.csv")
        return [(p.x[0, 0], p.y[0, 0], list(p.values.values())) for p in pairs]

    return read


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_encodings(read, encoding):
    assert read(PLAIN, encoding) == EXPECTED


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "cp1252", "mac-roman"])
def test_another_encoding_is_not_guessed(read, encoding):
    for text in (PLAIN, PLAIN.replace("é", "e"))[: 1 + encoding.startswith("utf")]:
        with pytest.raises(ValueError, match=r"save it as UTF-8.*pairs\.csv"):
            read(text, encoding)


@pytest.mark.parametrize(
    "text",
    [
        "sep=;\r\nX;Y;Value\r\n007.png;7.png;1,5\r\n;;\r\n1e3.png;img\\café, 2.png;-20\r\n",
        "Run 3, Monday,,\n\n" + PLAIN + ",,\n\n",
        PLAIN.replace("x,y,value\n", ""),
        PLAIN.replace("é", "e\u0301"),
        PLAIN.replace("\n", "\r").replace("-20", "−20°"),
        PLAIN.replace("1.5", '"1,5"').replace(",7", " , 7"),
        PLAIN.replace("img/", "C:\\Users\\me\\data\\img\\").replace("1e3", "/elsewhere/1e3"),
        "Angle (deg)\tid\tImageB\tImageA\n1.5\t1\t7.png\t007.png\n-20\t2\timg/café, 2.png\t1e3.png",
        PLAIN.replace("1.5\n", "1.5\n# checked\nx,y,value\n"),
    ],
)
def test_spellings_give_the_same_pairs(read, text):
    assert read(text) == EXPECTED


def test_values_are_optional_and_may_be_several(read):
    assert read("x,y,id\n007.png,7.png,12\n") == [(1, 2, [])]
    text = "x,y,dx,dy\n007.png,7.png,1,2\n7.png,7.png\n7.png,7.png,NA,\n"
    assert read(text) == [(1, 2, [1, 2]), (2, 2, []), (2, 2, [])]


@given(st.floats(-1e9, 1e9), st.sampled_from(",;\t"), st.sampled_from([0, 1]))
def test_any_number_survives(read, value, delimiter, quoting):
    cell = repr(value).replace(".", "," if delimiter == ";" else ".")
    rows = [["x", "y", "value"], ["img/café, 2.png", "7.png", cell]]

    def write(file):
        csv.writer(file, delimiter=delimiter, quoting=quoting).writerows(rows)

    assert read(write) == [(4, 2, [value])]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no row names two images"),
        ("x,y\n007,7\n", "give each name its extension"),
        ("x,y\n007.png,8.png\n", "line 2 names 8.png"),
        ("x,y\n007.png,\n007.png,7.png\n", "line 2 must name two images"),
        ("x,y\n007.png,7.png\n007.png,\n", "line 3 has ''"),
        ("x,y,value\n007.png,7.png,1,5\n", "line 2 has more cells"),
        ("007.png,7.png,1,5\n", "line 1 needs a header"),
        ("x,y,value\n007.png,7.png,ten\n", "line 2 has 'ten'"),
        ("x,y,dx,dy\n007.png,7.png,1,\n", "line 2 has '' under 'dy'"),
        ('x,y,value\n007.png,7.png,"1,234"\n', "'1,234' on line 2 is ambiguous"),
        ("x;y;value\n007.png;7.png;1.234\n007.png;7.png;1,5\n", "line 3 is ambiguous"),
        ("x,y,group,partner\n007.png,7.png,1,2\n", "two columns name groups"),
        ("x,y\nC:\\one\\7.png,C:\\two\\7.png\n", "would both be"),
    ],
)
def test_mistakes_are_named(read, text, message):
    with pytest.raises(ValueError, match=message + r".*pairs\.csv"):
        read(text)
