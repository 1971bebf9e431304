import os
import random
from datetime import UTC, datetime, timedelta, timezone

DATES = {
    "a": "2024-03-31",
    "b": '"2024-03-31T15:00:00Z"',
    "c": "2024-03-31T15:00:00",
    "d": "2024-03-31T15:00:00Z",
    "e": "2024-04-01T01:00:00+10:00",
    "f": '"2024-03-30 23:59"',
    "g": "2024-03-31 draft",
    "h": "[2023-01-01, 2024-04-02T00:00:00.5Z]",
}
MATCHES = [
    ({"lte": "2024-03-31"}, "abcdfh"),
    ({"gte": "2024-03-31", "lte": "2024-03-31"}, "abcd"),
    ({"gt": "2024-03-31"}, "egh"),
    ({"lt": "2024-03-31"}, "fh"),
    ("2024-03-31", "abcd"),
    ("2024-03-31T15:00:00Z", "bcde"),
    (["2024-03-31T17:00+02:00", "2024-03-30", "2024-03-31 draft"], "bcdefg"),
    ({"gt": "2024-03-31T15:00:00Z"}, "h"),
    ({"gte": "2024-01"}, "abcdefgh"),
    ({"gte": "2024-04", "lte": "2024-04-01"}, "e"),
    ({"gte": "0001-01-01T00:00+14:00", "lte": "9999-12-31T23:59-12:00"}, "abcdefgh"),
    ("2024-02-30", ""),
]


def found(drive, wanted, release=None):
    return "".join(sorted(name[0] for name in drive.texts(wanted, release=release)))


def test_a_day_covers_its_times_and_equal_instants_match(drive):
    for name, date in DATES.items():
        drive.write(f"{name}.md", f"---\ndate: {date}\n---\nNo leaks.")
    drive.index()
    release = drive.live()
    for wanted, names in MATCHES:
        assert found(drive, {"date": wanted}, release) == names, wanted


def test_ranges_of_instants_agree_with_python_in_any_time_zone(drive):
    rng = random.Random(0)

    def instant():
        time = datetime(2024, 2, 27, tzinfo=UTC) + timedelta(hours=rng.randrange(150))
        return time.astimezone(timezone(timedelta(hours=rng.randint(-12, 14))))

    times = {str(n): instant() for n in range(80)}
    metadata = {key: {"at": time.isoformat()} for key, time in times.items()}
    drive.write_records("a.jsonl", dict.fromkeys(times, "Text"), **metadata)
    drive.index()
    release = drive.live()
    for low, high in (sorted([instant(), instant()]) for _ in range(100)):
        texts = drive.texts({"at": {"gt": low.isoformat(), "lte": high.isoformat()}}, release=release)
        assert set(texts) == {key for key, time in times.items() if low < time <= high}


def touch(drive, name, day):
    os.utime(drive.path / name, (0, datetime.fromisoformat(f"{day}T12:00Z").timestamp()))


def modified(drive):
    return {passage.doc_id: passage.metadata["modified"] for passage in drive.passages()}


def test_modified_follows_the_content_and_a_touch_makes_no_release(drive):
    drive.write("a.txt", "One")
    drive.write_records("r.jsonl", {"x": "Same", "y": "Old"})
    for name in ("a.txt", "r.jsonl"):
        touch(drive, name, "2024-01-01")
    drive.index()
    touch(drive, "a.txt", "2024-02-02")
    assert not drive.index().published
    drive.write_records("r.jsonl", {"x": "Same", "y": "New"})
    touch(drive, "r.jsonl", "2024-03-03")
    assert drive.index().changed == 1
    assert not drive.index().published
    old, new = "2024-01-01T12:00:00Z", "2024-03-03T12:00:00Z"
    assert modified(drive) == {"a.txt": old, "x": old, "y": new}
    assert found(drive, {"modified": {"gte": "2024-02"}}) == "y"


def test_a_users_modified_wins_for_as_long_as_it_is_given(drive):
    drive.write("a.md", "---\nmodified: 2001-01-01\n---\nOne")
    drive.write("b.txt", "Two")
    touch(drive, "b.txt", "2024-01-01")
    drive.index()
    drive.write("b.txt.meta.yaml", "modified: 2002-02-02")
    drive.index()
    assert modified(drive) == {"a.md": "2001-01-01", "b.txt": "2002-02-02"}
    drive.remove("b.txt.meta.yaml")
    drive.index()
    assert modified(drive)["b.txt"] == "2024-01-01T12:00:00Z"
