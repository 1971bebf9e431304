import pytest

from tests.retrieval.corpus import passage
from triton_rag.search.cards import read_card, series_keys
from triton_rag.text.periods import take_periods

COPIED = {"modified": "2026-12-30T08:00:00Z"}


@pytest.mark.parametrize(
    ("text", "periods"),
    [
        ("in the first quarter of 2023", ["2023-01-01 2023-03-31"]),
        ("ACME_2023Q2_10Q", ["2023-04-01 2023-06-30"]),
        ("ACME_2018_10K", ["2018-01-01 2018-12-31"]),
        ("H2 FY24", ["2024-07-01 2024-12-31"]),
        ("minutes-2024-02", ["2024-02-01 2024-02-29"]),
        ("on 3rd March 2024", ["2024-03-03 2024-03-03"]),
        ("July 1, 2023", ["2023-07-01 2023-07-01"]),
        ("scan_20240305", ["2024-03-05 2024-03-05"]),
        ("from 2021 to 2022.", ["2021-01-01 2021-12-31", "2022-01-01 2022-12-31"]),
        ("$2000, part 120245, version 1.2020.3", []),
    ],
)
def test_periods_are_read_as_people_write_them(text, periods):
    assert [f"{first} {last}" for first, last in take_periods(text)[0]] == periods


@pytest.mark.parametrize(
    ("doc_id", "text", "metadata", "date"),
    [
        ("a/Porto_2024.md", "", COPIED, "2024"),
        ("2021/notes-2024-03.md", "", COPIED, "2024-03"),
        ("a.md", "", COPIED | {"date": "2021-05-06T10:00"}, "2021-05-06"),
        ("a.md", "Last updated: 3 March 2020", COPIED, "2020-03-03"),
        ("a.md", "We were founded in 1990.", COPIED, "2026-12-30"),
        ("a.pdf", "", COPIED | {"created": "2019-01-02"}, "2019-01-02"),
        ("2023 Q1.pdf", "For the period ended December 31, 2022", COPIED, "2022-12-31"),
        ("plan_2024.md", "The rule was revised in 2011.", COPIED, "2024"),
        ("router_RX2050.md", "Routers issued on 1 May 2018 are slow.", COPIED, "2026-12-30"),
        ("2025/December.md", "", COPIED, "2025-12"),
        ("limits 15-01-2026.md", "", COPIED, "2026-01-15"),
        ("a.md", "", {"date": "2019-01-01", "lastmod": "2024-02-02"}, "2024-02-02"),
        ("record-2019", "", COPIED, None),
    ],
)
def test_a_documents_own_date_comes_before_its_files(doc_id, text, metadata, date):
    assert read_card([passage(text, doc_id, metadata=metadata)]).date == date


@pytest.mark.parametrize(
    ("doc_id", "title", "metadata", "status"),
    [
        ("archive/health.md", "", {}, "archived"),
        ("hr/_Old versions/health.md", "", {}, "archived"),
        ("health.md", "[Deprecated] Health", {}, "archived"),
        ("health.md", "", {"status": "Superseded"}, "archived"),
        ("archive/health.md", "", {"status": "current"}, "current"),
        ("old-town/backup.md", "Retired staff", {"status": "open"}, None),
        ("it/email-archive/restore.md", "", {}, None),
        ("it/backup/schedule.md", "", {}, None),
        ("it/archive.md", "", {}, None),
    ],
)
def test_a_status_comes_from_metadata_or_else_the_name(doc_id, title, metadata, status):
    assert read_card([passage("", doc_id, title=title, metadata=metadata)]).status == status


@pytest.mark.parametrize(
    ("one", "other", "shared"),
    [
        (("2022 Q3 ACME.pdf", ""), ("2023 Q1 ACME.pdf", ""), True),
        (("docs/v1.9/install.md", ""), ("docs/v2/install.md", ""), True),
        (("archive/hr/Leave (old).docx", ""), ("hr/leave.md", ""), True),
        (("r1", "Minutes, May 2024"), ("r2", "Minutes, June 2024"), True),
        (("Leeds_2024.md", "Report 2024"), ("Porto_2023.md", "Report 2023"), False),
        (("2025/May.md", ""), ("2026/June.md", ""), False),
        (("news/2025/May.md", ""), ("news/2026/June.md", ""), True),
        (("york-office.md", ""), ("new-york-office.md", ""), False),
        (("room-101.md", "Room"), ("room-102.md", "Room"), False),
    ],
)
def test_a_series_has_one_name_but_for_dates_and_versions(one, other, shared):
    assert bool({*series_keys(*one, False)} & {*series_keys(*other, False)}) == shared
