import pytest

from triton_rag.search import keywords
from triton_rag.search.keywords import KeywordIndex, write_keyword_index

TEXTS = [
    "Code written in C# is reviewed.",
    "Code written in C++ is reviewed.",
    "Code written in C is reviewed by somebody else.",
    "Release 3.1.10 of the agent",
    "Release 3.1.1 of the agent",
    "Release v3.10.1 of the agent is the one to install",
    "The net result",
    "Services on .NET or ASP.NET are deployed on Fridays, with F#",
    "Press F to open Notepad++",
    "Download tool-2.7.4.tar.gz from the mirror at example.net",
    "Steps 2, 7 and 4",
    "Code (c) Acme",
]


@pytest.mark.parametrize(
    ("query", "row"),
    [
        ("C code", 2),
        ("c++ code", 1),
        ("C++17?", 1),
        ("Who reviews C#?", 0),
        ("release 3.10.1", 5),
        ("release V3.10.1.", 5),
        ("release 3.10", 5),
        ("v3", 5),
        ("release v3.1.10", 3),
        (".NET", 7),
        ("F#", 7),
        ("F", 8),
        ("notepad", 8),
        ("2.7.4", 9),
    ],
)
def test_names_and_versions_are_found_as_written(tmp_path, query, row):
    part = write_keyword_index(tmp_path, TEXTS)
    assert KeywordIndex([part]).search(query, 3)[0].row == row


def test_an_index_is_searched_with_the_terms_that_wrote_it(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(keywords, "ANALYZER", "terms-1")
        part = write_keyword_index(tmp_path, TEXTS)
    assert {hit.row for hit in KeywordIndex([part]).search("C++", 9)} == {0, 1, 2, 11}
