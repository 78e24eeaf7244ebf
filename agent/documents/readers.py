"""One reader for each kind of file. Their libraries load when they are first needed."""

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from pathlib import Path

from ..errors import BadInput
from ..office import check_office_file
from ..tables import read_tables, read_text
from .passages import Section, markdown_sections, record, unwrapped

MAX_BYTES = 100_000_000
_PDFIUM = threading.Lock()  # the library is not thread-safe, even across documents


def read(path: Path) -> tuple[list[Section], str]:
    """The file's sections, and a sentence on what could not be read, if anything."""
    sections: list[Section] = []
    try:
        reader = READERS.get(path.suffix.lower())
        if not reader:
            raise BadInput(f"{path.name} {UNKNOWN_KIND}")
        if path.stat().st_size > MAX_BYTES:
            raise BadInput(f"{path.name} is too large: over {MAX_BYTES // 10**6} MB.")
        for section in reader(path):
            sections.append(section)
    except BadInput as error:
        return sections, str(error)
    except OSError as error:
        return [], f"{path.name} cannot be read: {error.strerror}."
    except Exception as error:  # a parser may raise anything at a damaged file
        return [], f"{path.name} is damaged or cannot be read ({type(error).__name__}: {error})."
    return sections, ""


def _markdown(path: Path) -> Iterable[Section]:
    return markdown_sections(read_text(path))


def _text(path: Path) -> Iterable[Section]:
    return [Section(unwrapped(read_text(path)))]


def _html(path: Path) -> Iterable[Section]:
    from .html import html_sections

    return html_sections(read_text(path))


def _docx(path: Path) -> Iterable[Section]:
    import mammoth

    from .html import html_sections

    check_office_file(path)
    with path.open("rb") as file:
        converted = mammoth.convert_to_html(
            file, convert_image=lambda _: [], style_map="p[style-name='Title'] => h1:fresh"
        )
    return html_sections(converted.value)


def _pdf(path: Path) -> Iterator[Section]:
    import pypdfium2
    from pypdfium2.raw import FPDF_ERR_PASSWORD, FPDF_ERR_SECURITY, FPDF_PAGEOBJ_IMAGE

    pages: dict[int, str] = {}
    scanned: list[int] = []
    try:
        with _PDFIUM, closing(pypdfium2.PdfDocument(path.read_bytes())) as pdf:
            for number in range(1, len(pdf) + 1):
                with closing(pdf[number - 1]) as page:
                    if text := page.get_textpage().get_text_range().strip():
                        pages[number] = text
                    elif any(page.get_objects([FPDF_PAGEOBJ_IMAGE])):
                        scanned.append(number)
    except pypdfium2.PdfiumError as error:
        locked = error.err_code in (FPDF_ERR_PASSWORD, FPDF_ERR_SECURITY)
        cause = "is encrypted and needs a password" if locked else "is damaged, or is not a PDF"
        raise BadInput(f"{path.name} {cause}.") from error
    if not pages:
        raise BadInput(f"{path.name} has no text; if it is scanned, run it through OCR.")
    for number, text in pages.items():
        # PDFium leaves U+FFFE where a word was hyphenated at the end of a line.
        text = text.replace("\r\n", "\n").replace("\ufffe", "")
        yield Section(unwrapped(text), f"page {number}")
    if scanned:
        listed = ", ".join(map(str, scanned[:10])) + (" and more" if scanned[10:] else "")
        raise BadInput(f"{path.name} has scanned pages without text, which are left out: {listed}.")


def _tables(path: Path) -> Iterator[Section]:
    tables = read_tables(path)
    for table in tables:
        sheet = f"{table.sheet}, " if len(tables) > 1 else ""
        context = f"{sheet}{table.title[:200]}"
        if not table.rows:
            yield Section(" ".join([table.title, *table.headers]), table.sheet)
        for row in table.rows:
            yield Section(
                record(table.headers, row.cells), f"{sheet}row {row.number}", context, is_row=True
            )


UNKNOWN_KIND = "is not Markdown, text, HTML, PDF, DOCX, CSV or XLSX."
READERS: dict[str, Callable[[Path], Iterable[Section]]] = {
    **dict.fromkeys([".md", ".markdown", ".mdx"], _markdown),
    **dict.fromkeys([".txt", ".text", ".rst"], _text),
    **dict.fromkeys([".html", ".htm", ".xhtml"], _html),
    **dict.fromkeys([".csv", ".tsv", ".xlsx", ".xlsm"], _tables),
    ".pdf": _pdf,
    ".docx": _docx,
}
