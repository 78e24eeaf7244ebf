import datetime

import openpyxl
import pytest

from ontoken.agent.errors import BadInput
from ontoken.agent.tables import Row, Table, read_tables


@pytest.fixture
def read(tmp_path):
    def read_saved(text, column=None, encoding="utf-8"):
        (tmp_path / "t.csv").write_bytes(text.encode(encoding))
        [table] = read_tables(tmp_path / "t.csv", column)
        return table

    return read_saved


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("separator", ",;\t|")
@pytest.mark.parametrize("column", [None, "Question"])
def test_cells_are_as_typed_however_the_file_was_saved(read, encoding, separator, column):
    text = 'question#id\r\n"Café, or\r\n""tea""?"#007\r\n#\r\n5" nail#1.50\r\n'
    assert read(text.replace("#", separator), column, encoding) == Table(
        ["question", "id"], [Row(2, ['Café, or\n"tea"?', "007"]), Row(4, ['5" nail', "1.50"])]
    )


@pytest.mark.parametrize(
    "title", ["Stock\n", "Stock;;\n;;\n", "Stock, March, 2026\n\n", "Stock\nPrinted;Monday\n"]
)
def test_a_title_above_the_header_is_set_apart(read, title):
    table = read(title + "sku;price;note\nA;1,50;x\nB;2,50;\nC;3,50;y\n")
    assert (table.headers, table.title[:5]) == (["sku", "price", "note"], "Stock")
    assert [row.cells for row in table.rows][:2] == [["A", "1,50", "x"], ["B", "2,50", ""]]


@pytest.mark.parametrize(
    ("text", "headers"),
    [
        (",a,b\n0,1,2\n", ["", "a", "b"]),
        ("sep=;\na;b\n1,2,3;4\n", ["a", "b"]),
        ("a,b,c,d\n1\n2\n3,4,5,6\n", ["a", "b", "c", "d"]),
        ("a,b\n1,2,3\n4,5\n6,7\n", ["a", "b", ""]),
        ("Report,March\n\na,b\n1,2\n3,4\n", ["a", "b"]),
        ("a,b\n\n1,2\n3,4\n", ["a", "b"]),
        ("a,b\n", ["a", "b"]),
    ],
)
def test_the_header_is_found_in_untidy_tables(read, text, headers):
    assert read(text).headers == headers


@pytest.mark.parametrize("column", [None, "question"])
def test_one_column_keeps_its_commas(read, column):
    table = read('question\nWell, why?\n"Yes, but; how?"\nWho?\n', column)
    assert [row.cells for row in table.rows] == [["Well, why?"], ["Yes, but; how?"], ["Who?"]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("prompt,id\na,1\n", 'no header row with a column named "question"'),
        ("", "no header row"),
        ("question,id\na,1\nWell, why?,2\n", "Row 3 has 3 cells but the header has 2"),
        ('question,id\n"a,1\nb,2\n', "Row 2 opens a quote that is never closed"),
        ('question,id\n"a,1\nb,2\n"c",3\n', "Row 2 opens a quote"),
        ("question\0", "not a text file"),
    ],
)
def test_errors_name_the_row_and_cause(read, text, message):
    with pytest.raises(BadInput, match=message):
        read(text, "question")


@pytest.mark.parametrize("name", ["gone.csv", "gone.xlsx"])
def test_a_missing_file_is_named(tmp_path, name):
    with pytest.raises(BadInput, match=f"{name} cannot be read"):
        read_tables(tmp_path / name)


def test_a_workbook_gives_cells_as_they_were_typed(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Cases"])
    book.active.append(["question", *"bcdefgh"])
    book.active.append([42, 0.1 + 0.2, 0.15, 123, 1.5, datetime.date(2026, 3, 1), True, 9.5])
    for cell, style in {"C3": "0%", "D3": "00000", "E3": "0.00", "H3": '"$"#,##0.00'}.items():
        book.active[cell].number_format = style
    book.create_sheet("Notes").append(["Read me"])
    hidden = book.create_sheet("Hidden")
    hidden.append(["question"])
    hidden.sheet_state = "hidden"
    book.save(tmp_path / "t.XLSX")
    [table] = read_tables(tmp_path / "t.XLSX", "question")
    cells = ["42", "0.3", "15%", "00123", "1.50", "2026-03-01", "TRUE", "$9.50"]
    assert (table.title, table.rows) == ("Cases", [Row(3, cells)])
    assert [table.sheet for table in read_tables(tmp_path / "t.XLSX")] == ["Sheet", "Notes"]


def workbook(tmp_path, rows, merged=(), styles=()):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for cells in merged:
        book.active.merge_cells(cells)
    for cell, style in styles:
        book.active[cell].number_format = style
    book.save(tmp_path / "t.xlsx")
    return tmp_path / "t.xlsx"


def test_a_cell_merged_down_the_rows_counts_for_each(tmp_path):
    rows = [["Stock"], ["sku", "aisle"], ["A", "Tools"], ["B"], [], ["C"]]
    [table] = read_tables(workbook(tmp_path, rows, merged=["A1:B1", "B3:B5"]))
    assert table.title == "Stock"
    assert [row.cells for row in table.rows] == [["A", "Tools"], ["B", "Tools"], ["C", ""]]


def test_thousands_keep_their_separators(tmp_path):
    styles = [("A2", '"$"#,##0'), ("B2", "#,##0.00")]
    [table] = read_tables(workbook(tmp_path, [list("abc"), [1200, 1234.5, 1200]], styles=styles))
    assert table.rows[0].cells == ["$1,200", "1,234.50", "1200"]


def test_a_formula_with_no_result_is_not_taken_for_an_empty_cell(tmp_path):
    path = workbook(tmp_path, [["question", "expected"], ["One and one?", "=1+1"]])
    with pytest.raises(BadInput, match="Cell B2 of Sheet is a formula that was never calculated"):
        read_tables(path, "question")
