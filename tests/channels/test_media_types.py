import pytest

from channels.media_types import UNKNOWN, label


@pytest.mark.parametrize(
    ("stated", "filename", "content", "expected"),
    [
        (UNKNOWN, "Invoice.PDF", b"", "application/pdf"),
        (UNKNOWN, "a.xlsx", b"PK", "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"),
        (UNKNOWN, "rows.csv.gz", b"", "application/gzip"),
        (UNKNOWN, "Invoice no. 17", b"%PDF-1.7", "application/pdf"),
        (UNKNOWN, "pdf", b"?", UNKNOWN),
        (UNKNOWN, "names.csv", "Zoë".encode(), "text/csv; charset=utf-8"),
        (UNKNOWN, "names.csv", "Zoë".encode("latin-1"), "text/csv"),
        ("text/plain", "names.csv", "Zoë".encode(), "text/plain; charset=utf-8"),
        ("text/csv; Charset=latin1", "a.pdf", "Zoë".encode(), "text/csv; Charset=latin1"),
    ],
)
def test_what_the_caller_left_open_is_filled_in(stated, filename, content, expected):
    assert label(stated, filename, content) == expected
