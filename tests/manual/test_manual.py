"""The manual's links lead somewhere, and it names every setting and command."""

import re
from collections import Counter
from functools import cache
from typing import get_args
from urllib.parse import unquote, urlsplit

from markdown_it import MarkdownIt

from tests.harness import ROOT
from triton_rag.cli.main import build_parser
from triton_rag.settings.pipeline import Pipeline
from triton_rag.settings.table import SettingsTable

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]


@cache
def tokens(page):
    return MarkdownIt("commonmark").enable("table").parse(page.read_text())


def anchors(page):
    """Yields each heading's anchor, as GitHub makes it."""
    seen = Counter()
    for opening, heading in zip(tokens(page), tokens(page)[1:], strict=False):
        if opening.type == "heading_open":
            text = "".join(part.content for part in heading.children)
            anchor = re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-")
            yield f"{anchor}-{seen[anchor]}" if seen[anchor] else anchor
            seen[anchor] += 1


def leads_somewhere(page, link):
    target = (page.parent / unquote(link.path)).resolve() if link.path else page
    return target.exists() and (not link.fragment or unquote(link.fragment) in anchors(target))


def setting_names(annotation):
    for inner in get_args(annotation):
        yield from setting_names(inner)
    if isinstance(annotation, type) and issubclass(annotation, SettingsTable):
        for name, field in annotation.model_fields.items():
            yield name
            yield from setting_names(field.annotation)


def test_every_relative_link_and_anchor_exists():
    links = [
        (page, urlsplit(address))
        for page in PAGES
        for token in tokens(page)
        for part in token.children or ()
        if (address := part.attrs.get("href") or part.attrs.get("src")) and not urlsplit(address).scheme
    ]
    assert len(links) > 100
    assert [f"{page.name}: {link.geturl()}" for page, link in links if not leads_somewhere(page, link)] == []


def test_every_setting_is_named():
    code = re.findall(r"```.*?```|`[^`]+`", "\n".join(page.read_text() for page in PAGES), re.DOTALL)
    assert set(setting_names(Pipeline)) - set(re.findall(r"\w+", " ".join(code))) == set()


def test_the_configuration_page_lists_every_table_and_command():
    page = (ROOT / "docs/configuration.md").read_text()
    commands = re.findall(r"^    (\w+)", build_parser().format_help(), re.MULTILINE)
    assert "serve" in commands
    assert [name for name in commands if f"`{name}`" not in page.partition("## Commands")[2]] == []
    assert [name for name in Pipeline.model_fields if not re.search(rf"`\[{name}[].]", page)] == []
