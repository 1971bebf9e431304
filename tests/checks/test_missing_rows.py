import pytest

from tests.retrieval.corpus import passage
from triton_rag.rag.checks.tables import missing_rows
from triton_rag.rag.model import Candidate, Retrieved

PARTS = [
    "Asset: A-1 | Type: Laptop | Cost: 900\n\nAsset: A-2 | Type: Server | Cost: 4000",
    "Asset: A-3 | Type: Laptop | Cost: 1200\n\nAsset: A-4 | Type: Phone | Cost: 300",
    "Everyone may have one phone at home.",
]
CANDIDATES = [Candidate(passage=passage(text), score=1, row=row) for row, text in enumerate(PARTS)]


@pytest.mark.parametrize(
    ("asked", "sent", "expected"),
    [
        ("How many laptops are there?", [0], "needed"),
        ("Which asset is the cheapest?", [0], "needed"),
        ("How many laptops are there?", [2, 0], "possibly needed"),
        ("Which laptops do we own?", [0], "possibly needed"),
        ("How many laptops are there?", [0, 1], None),
        ("How many servers are there?", [0], None),
        ("What is the total cost of A-2?", [0], None),
        ("How many phones may I have at home?", [2, 0], None),
    ],
)
def test_only_rows_that_the_question_is_about_are_missed(asked, sent, expected):
    found = Retrieved(collection="", release="", candidates=CANDIDATES)
    assert missing_rows(asked, found, [CANDIDATES[n] for n in sent]) == expected
