import os

import openpyxl
import pytest

from ontoken.agent.documents import Documents, Passage, readers
from tests.agent.documents.files import SCAN, docx, pdf

POLICY = "# Café\n\nThe café’s crème brûlée costs €7,\nand is served until noon.\n"
SAVED = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "utf-16-be": lambda text: ("\ufeff" + text).encode("utf-16-be"),
    "windows-1252": lambda text: text.encode("cp1252"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
}


def texts(documents, query):
    return [passage.text for passage in documents.search(query)]


@pytest.mark.parametrize("save", SAVED.values(), ids=SAVED)
@pytest.mark.parametrize(
    ("suffix", "text"),
    [
        ("md", POLICY),
        ("txt", POLICY),
        ("html", "<h1>Café</h1>\n<p>The crème brûlée\ncosts €7.</p>"),
        ("csv", "dish,price\ncrème brûlée,€7\n"),
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(indexed, suffix, text, save):
    documents = indexed({f"a.{suffix}": text, f"b.{suffix.upper()}": save(text)})
    clean, other = documents.search("creme brulee")
    assert (clean.text, clean.location) == (other.text, other.location)
    assert "crème brûlée" in other.text


def test_markdown_keeps_headings_lists_tables_and_code(indexed):
    documents = indexed(
        {
            "a.md": "---\nowner: Ann\n---\n# Shop\n##\xa0Fees\nA fee is\nCharged once.\n\n"
            "1. Pay it\n\n| Plan | Fee |\n|---|---|\n| Gold | $9 |\n\n```\n# not a heading\n```\n"
        }
    )
    text = "A fee is Charged once.\n\n1. Pay it\n\n- Plan: Gold; Fee: $9\n\n# not a heading"
    assert documents.search("gold") == [Passage("a.md", text, "Shop > Fees")]
    assert texts(documents, "owner") == ["owner: Ann"]


def test_front_matter_with_a_long_list_and_a_comment_is_read(indexed):
    tags = "    - tag\n" * 60  # In exponential time, this would never end.
    documents = indexed({"a.md": f"---\ntags:\n{tags}# Draft\n---\n# Fees\nA fee is $9."})
    assert documents.search("fee") == [Passage("a.md", "A fee is $9.", "Fees")]


def test_html_gives_what_a_reader_sees(indexed):
    page = (
        "<!doctype html><html><head><title>Help</title><style>p{}</style></head><body>"
        "<nav>Menu</nav><script>secret()</script><!-- secret --><p hidden>secret</p>"
        "<h2>Returns</h2><p>Bring <b>the</b> <a href='/r'>receipt</a> &amp; box.</p></body></html>"
    )
    documents = indexed({"a.html": page})
    assert documents.search("receipt") == [Passage("a.html", "Bring the receipt & box.", "Returns")]
    assert documents.search("secret menu") == []


def test_html_may_name_its_encoding_and_leave_tags_open(indexed):
    page = '<meta charset="gbk"><table><tr><td>商品<td>价格<tr><td>帐篷<td>90</table>'
    assert texts(indexed({"a.html": page.encode("gbk")}), "帐篷") == ["- 商品: 帐篷; 价格: 90"]


def test_docx_keeps_tables_with_their_headers(indexed):
    table = [["Price list"], ["Plan", "Fee"], ["Gold", "$9"], ["Tin", "$1"]]
    [text] = texts(indexed({"a.docx": docx("Our plans follow.", table)}), "gold")
    assert text.startswith("Our plans follow.")
    assert text.endswith("- Plan: Gold; Fee: $9\n\n- Plan: Tin; Fee: $1")


def test_merged_cells_stay_under_their_headers(indexed):
    page = (
        "<table><tr><th>Zone</th><th>Size</th><th>Fee</th></tr>"
        "<tr><td rowspan=2>North</td><td>S</td><td>$1</td></tr>"
        "<tr><td>L</td><td>$2</td></tr><tr><td colspan=2>Other</td><td>$3</td></tr></table>"
    )
    [text] = texts(indexed({"a.html": page}), "fee")
    assert text.endswith("- Zone: North; Size: L; Fee: $2\n\n- Zone: Other; Fee: $3")


def test_pdf_has_page_numbers_and_whole_sentences(indexed):
    lines = ["Parcels for the islands go by ferry and arrive on", "Monday at the latest."]
    documents = indexed({"a.pdf": pdf(["Welcome."], lines, SCAN)})
    assert documents.search("ferry") == [Passage("a.pdf", " ".join(lines), "page 2")]
    assert documents.problems == ["a.pdf has scanned pages without text, which are left out: 3."]


def test_a_row_is_a_passage_with_its_headers(indexed, tmp_path):
    book = openpyxl.Workbook()
    for row in (["Stock list"], [], ["sku", "left"], ["K-9", 4]):
        book.active.append(row)
    book.create_sheet("Other").append(["note"])
    book.save(tmp_path / "a.xlsx")
    documents = indexed({"b.csv": "Stock list\n\nsku;left\nK-9;4\n"})
    assert sorted(documents.search("K-9"), key=lambda passage: passage.source) == [
        Passage("a.xlsx", "sku: K-9; left: 4", "Sheet, row 4"),
        Passage("b.csv", "sku: K-9; left: 4", "row 4"),
    ]


@pytest.mark.parametrize("text", ["Tents are sold here. " * 500, "帐篷在这里出售" * 900])
def test_passages_stay_short_and_lose_nothing(indexed, text):
    documents = indexed({"a.txt": text + " zebra", "b.csv": f"id,text\n1,{text} zebra\n"})
    assert max(map(len, texts(documents, text[:10]))) < 1500
    assert len(documents.search("zebra")) == 2


def test_each_unreadable_file_is_named_once_and_the_rest_are_indexed(indexed, monkeypatch, caplog):
    monkeypatch.setattr(readers, "MAX_BYTES", 5000)
    causes = {
        "big.md": ("x" * 5001, "too large"),
        "binary.txt": (b"\0\1\2", "not a text file"),
        "broken.docx": ("no zip", "damaged"),
        "broken.pdf": ("no pdf", "damaged"),
        "locked.pdf": (pdf(["Hello"], encrypted=True), "encrypted"),
        "locked.xlsx": (b"\xd0\xcf\x11\xe0" + bytes(600), "encrypted"),
        "old/scan.pdf": (pdf(SCAN), "scanned"),
        "quote.csv": ('a,b\n1,"open\n2,3\n', "Row 2"),
        "slides.pptx": ("x", "is not Markdown"),
    }
    documents = indexed({name: content for name, (content, _) in causes.items()} | {"a.md": "Fine"})
    documents.refresh()
    documents.refresh()
    assert texts(documents, "fine") == ["Fine"]
    for problem, (name, (_, cause)) in zip(documents.problems, causes.items(), strict=True):
        assert problem.startswith(name)
        assert cause in problem
    assert caplog.messages == documents.problems
    reopened = indexed({})
    reopened.refresh()
    assert reopened.problems == documents.problems


def test_hidden_files_and_links_that_lead_out_are_not_read(tmp_path):
    folder = tmp_path / "docs"
    (folder / ".git").mkdir(parents=True)
    for name in ("out.md", "docs/.env.md", "docs/.git/a.md", "docs/~$a.md", "docs/in.md"):
        (tmp_path / name).write_text("secret")
    links = {"file.md": "../out.md", "up": "..", "env.md": ".env.md", "loop": ".", "lost.md": "x"}
    for name, target in links.items():
        (folder / name).symlink_to(target)
    os.mkfifo(folder / "pipe.md")
    documents = Documents(folder, embeddings=None)
    assert [passage.source for passage in documents.search("secret")] == ["in.md"]
    assert [line.split()[0] for line in documents.problems] == [
        "env.md",
        "file.md",
        "lost.md",
        "up",
    ]
