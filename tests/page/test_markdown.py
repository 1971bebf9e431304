"""An answer's Markdown: parsed, streamed, cited, and inert."""

import pytest
from playwright.sync_api import expect

from tests.doubles.scripted_engine import script
from tests.gateway.front import HOSTILE, Front
from tests.page.site import PHONE, ask, begin, overflowing, show_answer
from triton_rag.errors import InvalidRequest
from triton_rag.gateway.markdown import markdown_tree

STANDARD = [
    "One **bold**, *slanted*, _slanted_, ***both***, ~~gone~~ and `a * b`.\n\nTwo\nlines.",
    "**Note:** use **`a**b`** and **very *slanted* text**. 这是**重点**内容。",
    "``a ` b`` and \\*stars\\* and snake_case_name and 2 * 3 * 4",
    "1. First\n2. Second\n   - inner\n   - inner too\n     1. deepest\n3. Third\n\nAfter.",
    "Steps:\n- one\n\n- two\n\n  more of two\n\n1) other kind",
    "1. Run:\n   ```sh\n   make  test\n\n     # **kept**\n   ```\n2. Done",
    "````md\n```\ninner\n```\n````\n~~~\n- tilde\n~~~\ntext",
    "```python\nif unfinished:\n\tpass",
    "| Name | Days |\n|:--|--:|\n| **Ann** | 3 |\n| a \\| b | `x` |\n|  | 5 |\n\nText | with a bar",
    "Name | Days\n--- | ---\nAnn | 3",
    "> Quoted\n> - item\n>\n> > deeper\n\n---\n\n#hashtag",
]
# CommonMark would drop characters of these.
LITERAL = [
    "2*3*4 and 2**3 + 4**5",
    "/tmp/*.log and /var/*.txt, src/**/a.py or lib/**/b.py",
    "__init__ takes *args and **kwargs",
    r"\\server\share and C:\*.txt",
    "[1]: see delays[1](x) &amp; <b>this</b>",
    ">5 items",
    "(a+b)*c*(d) in C:\\.config",
]


def text_of(tree):
    return "".join(node if isinstance(node, str) else text_of(node[2]) for node in tree)


@pytest.mark.parametrize("text", ["> " * 20 + "deep", "- " * 10 + "deep", "*" * 5000 + "deep" + "*" * 5000])
def test_what_is_nested_too_deeply_is_refused(text):
    with pytest.raises(InvalidRequest, match="too deeply"):
        markdown_tree(text)


@pytest.mark.parametrize("text", LITERAL)
def test_signs_that_commonmark_would_swallow_stay(text):
    assert text_of(markdown_tree(text)) == text


def test_no_word_is_lost_wherever_a_stream_has_got_to():
    starts = [text[:end] for text in STANDARD if "```" not in text for end in range(1, len(text))]
    for text in [*starts, "**a " * 1000, "|a|\n|-|\n|b|c|d\\", "[a]: b\n\n[a]"]:
        assert [*filter(str.isalpha, text_of(markdown_tree(text)))] == [*filter(str.isalpha, text)], text


def test_parsing_needs_a_key_and_what_cannot_be_parsed_is_shown_as_it_is(server, page):
    assert Front(server.gateway_port).send("/page/markdown", {"text": "a"}).status == 401
    for text in ("> " * 3000 + "deep", "- " * 3000 + "deep", "**long** " * 4000):
        expect(show_answer(page, text).locator(".answer")).to_have_text(text)


@pytest.mark.parametrize(
    ("text", "numbers"),
    [
        ("1. a\n1. b\n1. c", [1, 2, 3]),
        ("1. a\n- x\n1. b\n```\ny\n```\n1. c\n\nOr:\n\n1. d", [1, 2, 3, 1]),
        ("4. a\n9. b", [4, 9]),
    ],
)
def test_steps_count_up_or_keep_their_own_numbers(page, text, numbers):
    steps = show_answer(page, text).locator(".answer ol > li")
    assert steps.evaluate_all("all => all.map(step => step.value)") == numbers


def test_markdown_shows_as_it_streams_and_takes_its_citations(page):
    said = (
        "1. **Soup costs 3 euros [1].**\n2. Run `canteen opens`\n\n| Opens | Floor |\n|---|---|\n"
        "| 11:30 | ground [1] |\n\n```\nThe canteen takes cards only\n```\n" + "Mm. " * 30
    )
    answer = begin(page, script("When does the canteen open?", say=said, seconds=4)).locator(".answer")
    expect(page.locator(".answer[aria-busy=true] td").first).to_have_text("11:30")
    expect(answer).to_have_attribute("aria-busy", "false")
    expect(answer.locator("li strong")).to_have_text("Soup costs 3 euros 1.")
    expect(answer.locator("td")).to_have_text(["11:301", "ground 1"])
    expect(answer.locator("code")).to_have_text(["canteen opens", "The canteen takes cards only"])
    expect(answer.locator("code + .citation, pre + * > .citation")).to_have_count(2)


def test_html_images_and_links_stay_text_and_fit_a_phone(visit, with_key):
    page = visit(front := with_key(), **PHONE)
    links = f"![logo]({front.url}/seen.png) [click]({front.url}/seen) <{front.url}/seen>"
    wide = f"| {'w' * 80} | b |\n|-|-|\n| {HOSTILE} | c |\n\n```\n{'w' * 120}\n```"
    turn = ask(page, script("Do zebras have stripes?", say=f"{HOSTILE} {links} {'w' * 120} [1]\n\n{wide}"))
    turn.locator(".citation").first.tap()

    expect(page.get_by_role("dialog")).to_contain_text(f"Zebras have stripes. {HOSTILE}")
    expect(turn.locator(".answer")).to_contain_text(f"{HOSTILE} {links}")
    assert page.locator("body img, body script, a[href]").count() == 0
    assert overflowing(page) == []
