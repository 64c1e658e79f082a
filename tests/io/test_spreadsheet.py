import pytest

from fpgame.errors import InputError
from fpgame.io.spreadsheet import read_numbers


@pytest.fixture
def read(tmp_path):
    def run(text, encoding="utf-8"):
        (tmp_path / "table.csv").write_bytes(text.encode(encoding))
        return read_numbers(tmp_path / "table.csv")

    return run


@pytest.mark.parametrize(
    "text",
    [
        "1.5,4\n-2,2",
        "\ufeff1.5,4\r\n-2,2\r\n",
        "1.5,4\r-2,2\r",
        "1,5;4\n-2;2\n",
        "1,500;4,000\n−2,000;2,000\n",
        "1,5\t4\n-2\t2\n",
        "# a b\n 1.5e0   4\n-2 2 \n",
        '"1.5", "4"\n"-2", "2"\n',
        "3/2,4\n-4/2,+2.\n",
        "Run 3 of 2024\n\n1.5,4\n,\n-2,2\n\n",
        "sep=;\n;Title;;\n;;;\n;1,5;4;\n;-2;2;\n;;;\n",
    ],
)
def test_everyday_forms_give_the_same_numbers(read, text):
    table = read(text)
    assert table.values.tolist() == [[1.5, 4], [-2, 2]]
    assert (table.column_labels, table.row_labels) == (None, None)


@pytest.mark.parametrize(
    ("text", "columns", "rows"),
    [
        ("a,b\n1,4\n3,2", ("a", "b"), None),
        ("a,1,4\nb,3,2", None, ("a", "b")),
        ("Payoffs\nown;é;e\u0301 2\n<&$;1;4\n=1+1;3;2", ("é", "é 2"), ("<&$", "=1+1")),
        (",0,1\n0,1,4\n1,3,2", ("0", "1"), ("0", "1")),
        ('"a" "b"\n"x; y" 1 4\n"x, z" 3 2', ("a", "b"), ("x; y", "x, z")),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_labels(read, text, columns, rows, encoding):
    table = read(text, encoding)
    assert table.values.tolist() == [[1, 4], [3, 2]]
    assert (table.column_labels, table.row_labels) == (columns, rows)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no table"),
        ("1\n2\n", "two or more columns"),
        ("1,2\n\n3,4,5\n", "line 3 has 3 cells"),
        ("1,2\n3,4\nsee the notes\n", "line 3 has 1 cells"),
        ("1,2\n" * 300 + "3,NaN\n", "line 301: 'NaN'"),
        ("inf,-inf\n1,2\n", "line 1: 'inf'"),
        ("1,1e999\n1,2\n", "line 1: '1e999'"),
        ("1,1/0\n1,2\n", "line 1: '1/0'"),
        ("1,,2\n1,2,3\n", "line 1: an empty cell"),
        ("l,2\n3,4\n", "line 1: 'l'"),
        ("5%,7%\n3,4\n", "line 1: '5%'"),
        ("1,2,x\n3,4,y\n", "labels go above or left"),
        ("1,5;2.5\n3;4\n", "decimal mark"),
        ("1.200;2\n3;4\n", "thousands"),
        ("1,200\t2\n3\t4\n", "thousands"),
        ('"3,3","0,5"\n"5,0","1,1"\n', "one number or two"),
        ("a,b\n1,5,2,5\n", "decimal commas"),
        ("a,1,2\nb,3,4\nTotal,4,6\n", "sum"),
        ("0,1\n" + "0.5,1.5\n" * 30, "header or data"),
    ],
)
def test_doubtful_tables_are_refused_with_the_cause(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_a_legacy_encoding_is_not_guessed(read):
    with pytest.raises(InputError, match="save it as UTF-8"):
        read("é,b\n1,2\n", "cp1252")
