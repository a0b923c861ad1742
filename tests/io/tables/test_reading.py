import csv

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cellarbor._errors import InputError
from cellarbor._io.tables.delimited import SEPARATORS
from cellarbor._io.tables.reading import read_table
from cellarbor._io.tables.writing import write_csv

ROWS = [("T", "B, naive"), ("T", "γδ T")]


def saved(tmp_path, text, encoding="utf-8"):
    path = tmp_path / "table.csv"
    path.write_bytes(text.encode(encoding))
    return path


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "text",
    [
        'parent,child\nT,"B, naive"\nT,γδ T',
        "Parent;Child\r\nT;B, naive\r\nT;γδ T\r\n",
        "PARENT\tCHILD\rT\tB, naive\rT\tγδ T\r",
        "Types, by parent\n\n parent ; child \n;\nT ; B, naive\n\n T;γδ T \n",
        "sep=;\n;parent;child;\n;T;B, naive;\n;parent;child;\n;T;γδ T;\n",
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, text, encoding):
    table = read_table(saved(tmp_path, text, encoding), header=["parent"])
    assert table.rows == ROWS
    assert (table.find("parent"), table.require("kid", "child")) == (0, 1)


def test_a_table_without_header_keeps_its_first_row_and_line_numbers(tmp_path):
    path = saved(tmp_path, "# a graph\n0  1\n\n1\t2 \n")
    table = read_table(path, header=["source"], separators=SEPARATORS + " ", comments=("#",))
    assert (table.header, table.rows, table.lines) == (None, [("0", "1"), ("1", "2")], [2, 4])


def test_row_names_written_by_r_get_an_empty_heading(tmp_path):
    table = read_table(saved(tmp_path, '"a"\t"b"\n"1"\t"x"\t"y"\n'))
    assert table.column(table.require("a")) == ["x"]


def test_a_workbook_with_title_merged_cells_and_formula_like_text(tmp_path):
    book = openpyxl.Workbook()
    for row in [["Types"], [], ["parent", "child"], ["T", "=1+1"], [None, 7]]:
        book.active.append(row)
    book.active.merge_cells("A4:A5")
    book.save(tmp_path / "types.xlsx")
    table = read_table(tmp_path / "types.xlsx")
    assert (table.rows, table.lines) == ([("T", "=1+1"), ("T", "7")], [4, 5])


@pytest.mark.parametrize(
    ("text", "encoding", "message"),
    [
        ("\n,\n", "utf-8", "is empty"),
        ("a,b\n", "utf-8", "no rows"),
        ("a,b\nx,y\nx,B, naive\n", "utf-8", "line 3: 3 values"),
        ('a,b\nx,"y\nx,z\n', "utf-8", "line 2: a quotation mark"),
        ("a,b\nx,naïve\n", "cp1252", "line 2: this is not UTF-8"),
        ("a,b\n" + "x,y\n" * 100, "utf-8", "the limit is 100"),
    ],
)
def test_bad_tables_are_refused_with_the_cause(tmp_path, text, encoding, message):
    with pytest.raises(InputError, match=message):
        read_table(saved(tmp_path, text, encoding), max_bytes=100)


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.lists(st.text("=+-@'\",;|<γ1 a", min_size=1).map(str.strip).filter(bool), min_size=1))
def test_written_text_is_no_formula_and_reads_back(tmp_path_factory, names):
    path = tmp_path_factory.mktemp("csv") / "names.csv"
    write_csv(path, ["name", "value"], [(name, -1.5) for name in names])
    with path.open(encoding="utf-8", newline="") as file:
        assert not any(row[0][0] in "=+-@" for row in csv.reader(file))
    assert read_table(path, separators=",").rows == [(name, "-1.5") for name in names]
