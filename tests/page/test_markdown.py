"""An answer's Markdown: compared with markdown-it, streamed, cited, and inert."""

import lxml.html
import pytest
from markdown_it import MarkdownIt
from playwright.sync_api import expect

from tests.doubles.scripted_engine import script
from tests.gateway.front import HOSTILE
from tests.page.site import PHONE, ask, begin, overflowing

RENDER = """async (texts) => {
  const { renderMarkdown } = await import("./chat/markdown.js");
  return texts.map((text) => {
    const root = document.createElement("div");
    root.append(...renderMarkdown(text));
    return root.outerHTML;
  });
}"""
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
]


def outline(node):
    """Returns the tags and words, without the wrappers that only one of the two renderers makes."""
    words = (lambda text: [text.removesuffix("\n")]) if node.tag == "code" else str.split
    inside = words(node.text or "")
    for child in node:
        inside += [*outline(child), *(child.tail or "").split()]
    is_wrapper = node.tag == "div" or (node.tag == "p" and node.getparent().tag == "li")
    return inside if is_wrapper else [(node.tag, inside)]


@pytest.fixture
def render(page):
    return lambda texts: [lxml.html.fromstring(html) for html in page.evaluate(RENDER, texts)]


def test_markdown_is_read_as_markdown_it_reads_it(render):
    reference = MarkdownIt("commonmark").enable(["table", "strikethrough"])
    for text, ours in zip(STANDARD, render(STANDARD), strict=True):
        assert outline(ours) == outline(lxml.html.fromstring(f"<div>{reference.render(text)}</div>")), text
    assert [each.text_content() for each in render(LITERAL)] == LITERAL


def test_no_word_is_lost_wherever_a_stream_has_got_to(render):
    starts = [text[:end] for text in STANDARD if "```" not in text for end in range(1, len(text))]
    odd = ["> " * 3000 + "deep", "- " * 3000 + "deep", "**a " * 1000, "|a|\n|-|\n|b|c|d\\", "4. x\n9. y"]
    for text, ours in zip([*starts, *odd], rendered := render([*starts, *odd]), strict=True):
        assert [*filter(str.isalpha, ours.text_content())] == [*filter(str.isalpha, text)], text
    assert rendered[-1].xpath("//li/@value") == ["4", "9"]


def test_markdown_shows_as_it_streams_and_takes_its_citations(page):
    said = (
        "1. **Soup costs 3 euros [1].**\n2. Run `canteen opens`\n\n| Opens | Floor |\n|---|---|\n"
        "| 11:30 | ground [1] |\n\n```\nThe canteen takes cards only\n```\n" + "Mm. " * 30
    )
    answer = begin(page, script("When does the canteen open?", say=said, seconds=4)).locator(".answer")
    expect(page.locator(".answer[aria-busy=true] td").first).to_have_text("11:30")
    expect(answer).to_have_attribute("aria-busy", "false")
    expect(answer.locator("li strong")).to_have_text("Soup costs 3 euros.1")
    expect(answer.locator("td")).to_have_text(["11:30", "ground1"])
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
