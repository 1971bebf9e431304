import json
import tracemalloc
from email.message import EmailMessage

import pytest

from tests.documents import samples
from triton_rag.documents.model import Problem, UnreadableFile
from triton_rag.documents.reading import read_file
from triton_rag.documents.scan import scan
from triton_rag.settings.documents import DocumentSettings

FRENCH = "Le “café” coûte 5 €, et la crème brûlée est déjà servie.\nIl pèse 6½ kg par m²."


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32", "cp1252"])
def test_text_is_the_same_however_it_was_saved(read, encoding, line_end):
    [document] = read("Note 1.TXT", FRENCH.replace("\n", line_end).encode(encoding))
    assert (document.id, document.title, document.text) == ("Note 1.TXT", "Note 1", FRENCH)


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        pytest.param(
            "Café au lait",
            "cp1252",
            marks=pytest.mark.xfail(
                reason="chardet ranks Windows-1252 first, then promotes Greek over it", strict=True
            ),
        ),
        ("Un café au lait, please", "cp1252"),
        ("Άδεια δικαιούνται όλοι οι εργαζόμενοι.", "cp1253"),
        ("Müller zahlt 5 €", "cp1252"),
        ("BMW starts as a bitmap does", "utf-8"),
        ("Привет, как дела?", "cp1251"),
        ("Все люди рождаются свободными и равными в своем достоинстве и правах.", "koi8-r"),
        ("これは日本語で書かれた短い文章です。", "cp932"),
        ("Все люди рождаются свободными и равными в своем достоинстве и правах.", "iso8859-5"),
        ("你好，世界。这是测试", "gbk"),
        ("id +AbCdEfGh12345678-x", "ascii"),
        ('<?xml version="1.0" encoding="utf-16"?><p>Größe</p>.', "utf-8"),
    ],
)
def test_legacy_encodings_are_detected(read, text, encoding):
    assert read("a.txt", text.encode(encoding))[0].text == text


@pytest.mark.xfail(reason="chardet never calls a file with an invalid byte UTF-8", strict=True)
def test_one_stray_byte_costs_one_character(read):
    [document] = read("a.txt", "Die Gebühr für größere Räume beträgt 45 €.\n".encode() + b"Owner\x92s copy")
    assert document.text.startswith("Die Gebühr für größere Räume")


@pytest.mark.parametrize("name", ["a.txt", "a.jsonl"])
def test_the_first_accent_may_come_late(read, name):
    content = json.dumps({"id": 1, "text": "plain words " * 100_000 + "Müller"}, ensure_ascii=False)
    assert "words Müller" in read(name, content)[0].text[-20:]


def test_control_characters_and_a_letter_cut_in_half_are_cleaned(read):
    content = "“Grüße” aus Ko\u0308ln\x00\x07, \x1b[31mred\x1b[0m co\xadop"
    assert read("a.txt", content)[0].text == "“Grüße” aus Köln, red coop"
    assert read("a.txt", "“Grüße” aus Kö".encode()[:-1])[0].text == "“Grüße” aus K\ufffd"


@pytest.mark.parametrize("name", ["a.txt", "a.md", "a.csv", "a.html", "a.eml", "a.jsonl"])
@pytest.mark.parametrize("content", ["", " \n\n"])
def test_blank_files_are_refused(read, name, content):
    with pytest.raises(UnreadableFile, match="no text"):
        read(name, content)


def test_binary_data_is_not_text(read):
    with pytest.raises(UnreadableFile, match="binary"):
        read("a.txt", bytes(range(256)) * 20)


def test_markdown_keeps_headings_code_and_table_headers(read):
    [document] = read(
        "a.md",
        "---\ntags: [a]\nday: 2024-01-31\n---\n# Guide\n\n## Setup\n### [Linux](x)\n\n"
        "```\n# no heading\n<b>\n```\n\n<script>x()</script>\n\nPrices\n------\n\n"
        "| Item | Cost |\n|-|-|\n| Tea | 5 |\n",
    )
    assert (document.title, document.metadata) == ("Guide", {"tags": ["a"], "day": "2024-01-31"})
    assert [(s.heading, document.text[s.start : s.end]) for s in document.sections] == [
        ("Setup > Linux", "# Guide\n\n## Setup\n\n### [Linux](x)\n\n```\n# no heading\n<b>\n```"),
        ("Prices", "Prices\n------\n\nItem | Cost\n\nItem: Tea | Cost: 5"),
    ]


@pytest.mark.parametrize(
    "front", ["groups: [hr\n---", "groups: 7\n---", "groups:\n---", "title: a: b\n---", "groups: [hr]"]
)
def test_broken_front_matter_hides_the_document(read, front):
    problem, document = read("a.md", f"---\n{front}\nSecret")
    assert document.metadata == {"groups": []}
    assert "hidden from everyone" in problem.cause


def test_front_matter_in_other_spellings_and_a_rule_that_is_none(read):
    assert read("a.md", '+++\ngroups = "hr"\n+++\nText')[0].metadata == {"groups": ["hr"]}
    assert read("a.txt", "\ufeff\r\n---\r\nGroups: hr\r\n---\r\nText")[0].metadata == {"groups": ["hr"]}
    assert read("a.md", "---\n\nIntro\n\n---\nText")[0].text.startswith("---\n\nIntro")


@pytest.mark.parametrize(
    "content",
    [
        'name,cost\nTea,"1,5"\n',
        "\ufeffname;cost\r\nTea;1,5\r\n",
        "name\tcost\nTea\t1,5",
        "sep=;\nname;cost\nTea;1,5",
        "Prices, all of them\n\nname;cost;\n;;\nTea;1,5;\nMilk;2;\n",
    ],
)
def test_csv_values_keep_their_headers(read, content):
    assert "name: Tea | cost: 1,5" in read("a.csv", content)[0].text.split("\n\n")


def test_tables_without_a_header_get_no_wrong_one(read):
    assert read("a.csv", "Rent,500\nFood,200")[0].text == "Rent | 500\n\nFood | 200"


def test_a_second_table_on_a_sheet_has_its_own_header(read):
    text = read("a.csv", "name,cost\nTea,5\n\nMilk,2\n\ncity,people\nBern,9\n")[0].text
    assert text.endswith("name: Milk | cost: 2\n\ncity | people\n\ncity: Bern | people: 9")


def test_html_keeps_content_and_drops_the_rest(read):
    _, document = read(
        "a.html",
        """<title>Shop</title><style>p{}</style><body class=has-sidebar><nav>Home</nav>
        <div id=top-menu><a href=x>About</a></div><header><p>Open daily</p></header>
        <h2>Tea</h2><p>Green <a href=x>te</a>a<script>x()</script> &amp;\nmore<br>Next<p hidden>Unseen
        <table><tr><th>Kind<th>Cost<tr><td rowspan=2>Hot<td>5<tr><td>5</table></body></html>After""",
    )
    assert document.title == "Shop"
    assert document.text.split("\n\n") == [
        *["Open daily", "Tea", "Green tea & more\nNext"],
        *["Kind | Cost", "Kind: Hot | Cost: 5", "Kind: Hot | Cost: 5", "After"],
    ]
    assert document.sections[-1].heading == "Tea"


def test_html_in_its_declared_encoding(read):
    assert read("a.html", '<meta charset="iso-8859-2">gęślą'.encode("iso8859-2"))[0].text == "gęślą"
    page = '<meta http-equiv="Content-Type" content="text/html; charset=windows-1253">Άδεια'
    assert read("a.html", page.encode("cp1253"))[0].text == "Άδεια"


def test_html_with_many_unclosed_tags_loses_nothing(read):
    assert read("a.html", "<div><font>word " * 3000 + "end")[0].text.count("word") == 3000


def test_mail_gives_headers_one_body_and_attachments(read):
    message = EmailMessage()
    message["Subject"], message["From"] = "Grüße", "Zoë <Zoe@example.com>"
    message["Date"] = "Mon, 01 Jan 2024 10:00:00 +0000"
    message.set_content("Schöne Tage", charset="iso-8859-1", cte="quoted-printable")
    message.add_alternative("<p>Schöne <b>Tage</b></p>", subtype="html")
    for name, content in {"plän.pdf": samples.pdf([(72, 700, "The plan")]), "bad.pdf": b"x"}.items():
        message.add_attachment(content, "application", "pdf", filename=name)
    problem, document = read("a.eml", message.as_bytes())
    assert "attachment bad.pdf: corrupt" in problem.cause
    assert (document.title, document.metadata) == ("Grüße", {"from": "zoe@example.com", "date": "2024-01-01"})
    assert document.text.endswith("+0000\n\nSchöne Tage\n\nplän.pdf\n\nThe plan")


@pytest.mark.parametrize(
    ("declared", "encoding"),
    [("iso-8859-1", "cp1252"), ("us-ascii", "utf-8"), ("nonsense", "cp1252"), ("utf-8", "utf-16")],
)
def test_mail_whose_charset_is_not_quite_the_declared_one(read, declared, encoding):
    message = f"Subject: Café\nContent-Type: text/plain; charset={declared}\n\n{FRENCH}"
    assert read("a.eml", message.encode(encoding))[0].text == f"Café\n\n{FRENCH}"


def test_a_mailbox_has_a_section_for_each_message(read):
    box = "".join(f"From a@example.com Mon Jan  1 10:00:00 2024\nSubject: {s}\n\nText\n\n" for s in "AB")
    assert [section.heading for section in read("box.mbox", box)[0].sections] == ["A", "B"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_bad_record_costs_only_itself(read, encoding):
    lines = [
        '{"_id": "a", "title": "T", "text": "6½\\ud800\\u0000 m²", "metadata": {"n": 1, "groups": "hr"}}',
        "{broken",
        "",
        '{"text": "no id"}',
        '{"id": "b", "text": " "}',
        '{"id": 7, "text": "x", "metadata": {"groups": [1]}}',
        '{"id": "c", "text": "x", "groups": ["hr"]}',
    ]
    items = read("a.jsonl", "\r\n".join(lines).encode(encoding))
    assert [item.id for item in items if isinstance(item, Problem)] == [f"a.jsonl:{n}" for n in (2, 4, 5, 6)]
    assert [(item.id, item.text, item.metadata) for item in items if not isinstance(item, Problem)] == [
        ("a", "6½ m²", {"n": 1, "groups": ["hr"]}),
        ("7", "x", {"groups": []}),
        ("c", "x", {"groups": ["hr"]}),
    ]


def test_json_lines_stream_and_the_size_limit_is_for_one_record(write):
    texts = ["x" * (2 << 20)] + ["y" * 20_000] * 1000
    path = write("a.jsonl", "\n".join(json.dumps({"id": n, "text": text}) for n, text in enumerate(texts)))
    settings = DocumentSettings(max_file_mb=1)
    items = read_file(scan([path], settings).files[0], settings)
    tracemalloc.start()
    first, rest = next(items), sum(1 for _ in items)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert ("too large" in first.cause, rest) == (True, 1000)
    assert peak < path.stat().st_size / 3


def test_utf_8_with_a_stray_nul_is_still_utf_8(read):
    content = "Name,City,Amount\nJürgen\0,Köln,1200.50\nZoë,Gent,75\nAnn,Hull,9\n"
    assert read("a.txt", content)[0].text == content.replace("\0", "").strip()
