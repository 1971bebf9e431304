import random

import pytest
from msgspec.structs import replace

from triton_rag.rag.checks.checker import Checker
from triton_rag.rag.checks.model import Draft, Signs, plain_passage
from triton_rag.settings.pipeline import load_pipeline

GOOD = "Nightly backups are kept for 30 days. "
TABLE = "| Site | 2024 |\n|---|---|\n| Porto | 557 |\n| Leeds | {} |"


def marked(answer, checked):
    return [answer[start:end] for start, end in checked.unsupported]


@pytest.mark.parametrize(
    "answer",
    [
        "Backups are retained for thirty days [1].",
        "Based on the sources, they are stored in Frankfurt. I hope this helps!",
        "To restore a backup:\n\n1. **Restore**: run `vault restore --date 2024-03-05`.\n2. Restart it.",
        "Run this:\n\n```sh\nvault restore --date 2024-03-05\n```",
        "## Summary\n\n- 30 days\n- Frankfurt",
        TABLE.format("1185"),
        "Porto's staff grew by 37, from 520 to 557.",
        "Staff in Porto rose by 7.1%.",
        "The average is (520 + 557) / 2 = 538.5.",
        "Leeds had about 1,200 staff in 2024.",
        "The Bristol office opens at 5 pm on Fridays.",
        "The sources do not say who pays for them.",
    ],
)
def test_no_false_alarm(check, answer):
    checked = check(f"{GOOD}\n{answer}")
    assert (marked(f"{GOOD}\n{answer}", checked), checked.verdict) == ([], "supported")


@pytest.mark.parametrize(
    "statement",
    [
        "The stipend is 250 euros a week.",
        "Backups are not encrypted.",
        "They are stored in Dublin.",
        "Visitors may park in the garage for free.",
        "Porto's staff grew by 47.",
        "Engineers on call get the stipend from October.",
        "```ini\n[Service]\nExecStart=/usr/bin/vaultd\nWantedBy=multi-user.target\n```",
    ],
)
def test_an_unsupported_statement_is_marked_and_not_cited(check, statement):
    checked = check(answer := f"{GOOD}\n{statement}")
    assert (marked(answer, checked), checked.verdict) == ([statement], "partly_unsupported")
    assert [(c["start"], c["sources"]) for c in checked.citations] == [(0, [1])]


def test_a_table_is_checked_and_cited_by_the_cell(check):
    checked = check(answer := TABLE.format("1,158"))
    assert marked(answer, checked) == ["1,158"]
    assert {answer[c["start"] : c["end"]]: c["sources"] for c in checked.citations}["557"] == [2]


HOTELS = [
    "City: London | Limit: 220 | Breakfast: Included\n\nCity: Paris | Limit: 190 | Breakfast: Not included"
]


@pytest.mark.parametrize(
    ("answer", "schema", "wrong"),
    [
        ('{"limit": 220}', "{}", ["220"]),
        ('{"limit": 190}', "{}", []),
        ("| City | Breakfast |\n|-|-|\n| Paris | Included |", None, ["Included"]),
        ("| City | Breakfast |\n|-|-|\n| Paris | Not included |\n| London | Included |", None, []),
        ("Paris: 220", None, ["Paris: 220"]),
        ("The limit is 220 in London and 190 in Paris.", None, []),
    ],
)
def test_a_value_must_be_from_its_own_row(check, answer, schema, wrong):
    assert marked(answer, check(answer, "What is the limit in Paris?", HOTELS, schema=schema)) == wrong


def test_a_figure_that_could_be_worked_out_by_chance_is_unsupported(check):
    sources = ["The teams have 12, 31, 7, 44, 19, 26, 53, 38, 61 and 15 laptops."]
    assert check("The teams have 57 laptops in total.", sources=sources).unsupported
    assert not check("The teams have 306 laptops in total.", sources=sources).unsupported


def test_a_few_chinese_characters_do_not_hide_the_english(check):
    answer = "The Shanghai office opens at nine."
    checked = check(answer, sources=["The Shanghai (上海) office opens at nine."])
    assert (checked.verdict, len(checked.citations)) == ("supported", 1)


def test_an_answer_from_a_superseded_source_is_not_confident(check):
    assert [check(GOOD, outdated=[n]).verdict for n in (1, 2)] == ["doubtful", "supported"]


def test_arithmetic_may_use_the_questions_figures(check):
    answer, question = "For 3 weeks on call you get 540 euros.", "What do I get for 3 weeks on call in total?"
    assert not check(f"The stipend is 180 euros a week. {answer}", question).unsupported
    assert check(f"The stipend is 180 euros a week. {answer.replace('540', '560')}", question).unsupported


def test_a_source_is_cited_for_a_single_figure(check):
    sources = [
        "The Danube Waltz for piano and strings was composed by Ida Brandt.",
        "Ida Brandt was born in 1825.",
    ]
    answer = "The Danube Waltz for piano and strings was composed by Ida Brandt, born in 1825."
    assert check(answer, sources=sources).citations[0]["sources"] == [1, 2]


def test_a_file_name_counts_as_evidence(check):
    source = replace(plain_passage("The site had 8 accidents.", "Annual report"), doc_id="Leeds_2024.md")
    draft = Draft("The Leeds site had 8 accidents in 2024.", [source], Signs())
    assert Checker(load_pipeline("cpu")).check([draft])[0].support > 0.9


def test_the_check_overrules_a_wrong_marker(check):
    [citation] = check(answer := "Engineers on call get 180 euros a week [1].").citations
    assert (citation["sources"], citation["method"]) == ([3], "overlap")
    assert [answer[start:end] for start, end in citation["markers"]] == ["[1]"]


def test_a_word_that_was_cut_off_is_not_held_against_the_answer(check):
    assert not check(f"{GOOD}The stipend for engineers on call is 18", finished=False).unsupported


def test_an_answer_in_doubt_that_was_cut_off_is_never_sure(check):
    assert check("Each t", finished=False, coverage=0.1, relevance=8).verdict == "doubtful"


def test_json_is_checked_by_the_value(check):
    answer = '{"days": 30, "city": "Dublin", "kind": "cold", "cost": 99}'
    checked = check(answer, schema='{"properties": {"kind": {"enum": ["hot", "cold"]}}}')
    assert (marked(answer, checked), checked.citations) == (['"Dublin"', "99"], [])


def test_another_language_is_never_confident_but_its_figures_are_checked(check):
    answer = "Die nächtlichen Sicherungen werden {} Tage lang aufbewahrt und sind verschlüsselt [1]."
    right = check(answer.format(30))
    assert (right.verdict, right.citations[0]["sources"]) == ("unreadable", [1])
    assert check(answer.format(45)).unsupported


@pytest.mark.parametrize(
    ("signs", "verdict"),
    [
        ({"coverage": 0.01}, "uncovered"),
        ({"coverage": 0.07, "relevance": 3}, "doubtful"),
        ({"missing_rows": "needed"}, "uncovered"),
        ({"missing_rows": "possibly needed"}, "doubtful"),
        ({"coverage": 0.6, "relevance": -9}, "supported"),
        ({"coverage": None, "missing_name": True, "relevance": 3}, "uncovered"),
    ],
)
def test_a_supported_answer_still_needs_a_covered_question(check, signs, verdict):
    checked = check(GOOD, **signs)
    assert (checked.verdict, checked.withheld) == (verdict, verdict == "uncovered")


def test_an_unsupported_answer_is_withheld_in_doubt(check):
    invented = "Yes, there is parking at the Bristol office [3].", "is there parking at the Bristol office"
    signs = {"coverage": None, "lacking": 1 / 3}
    assert check(*invented, **signs).withheld and check("Yes.", **signs).withheld
    assert check(
        f"The Bristol office opens at 17:00 on Fridays. {invented[0]}", invented[1], **signs
    ).withheld
    kept = check(*invented, settings={"context": {"refuse": False}}, **signs)
    assert (kept.withheld, kept.verdict) == (False, "partly_unsupported")


@pytest.mark.parametrize(
    ("answer", "declined"),
    [
        ("The documents do not cover this [1].", True),
        ("Unfortunately, the provided sources don't explicitly mention parking.", True),
        ("There is no information about parking.", True),
        ("That is not specified in the sources.", True),
        ("I can't answer that.", True),
        ("The document does not need a signature.", False),
        ("Dental care is not covered in the first year.", False),
        ("No information leaves Frankfurt.", False),
    ],
)
def test_the_llms_own_decline(check, answer, declined):
    checked = check(answer)
    assert (checked.verdict == "declined") == declined
    assert not (declined and checked.citations)


def test_spans_are_in_order_and_apart_whatever_the_answer(check):
    pieces = [
        "|",
        "|-|",
        "\n",
        "```",
        "[1]",
        "[9",
        ". ",
        "**",
        "1.",
        "30",
        "9" * 400,
        '"',
        "\\",
        "é。",
        "Dublin",
        " ",
        "#",
    ]
    rng = random.Random(0)
    for _ in range(150):
        answer = "".join(rng.choices(pieces, k=rng.randrange(12)))
        checked = check(answer, schema=rng.choice([None, None, "{}"]), finished=rng.random() < 0.5)
        spans = sorted([*checked.unsupported, *((c["start"], c["end"]) for c in checked.citations)])
        edges = [edge for span in spans for edge in span]
        assert edges == sorted(edges) and all(0 <= start < end <= len(answer) for start, end in spans), answer
