import contextlib
import time

import pytest

from triton_rag.serving.admission.ledger import SearchFull, TicketLedger
from triton_rag.settings.pipeline import load_pipeline


@pytest.fixture
def clock(monkeypatch):
    now = [100.0]
    monkeypatch.setattr(time, "monotonic", lambda: now[0])
    return now


@pytest.fixture
def book(tmp_path, clock):
    pipeline = load_pipeline(
        "cpu", {"llm": {"slots": 2}, "admission": {"claim_seconds": 10, "search_size": 4}}
    )
    with contextlib.closing(TicketLedger(tmp_path / "ledger.sqlite", pipeline)) as ledger:
        yield ledger


def in_line(book, clock, name):
    clock[0] += 0.001
    key = book.enter_queue(name, deadline=1000)
    book.join_line(key, name, deadline=1000)
    return key


def test_tickets_go_out_in_order_and_a_wide_request_is_not_starved(book, clock):
    first, wide, last = (in_line(book, clock, name) for name in "abc")

    assert [book.take_tickets(last, 1), book.take_tickets(first, 1)] == [False, True]
    assert [book.take_tickets(wide, 5), book.take_tickets(last, 1)] == [False, False]
    book.leave(first)
    assert [book.take_tickets(wide, 5), book.take_tickets(last, 1)] == [True, False]


def test_a_ticket_expires_unless_it_is_renewed_or_claimed(book, clock):
    dropped, claimed = in_line(book, clock, "a"), in_line(book, clock, "b")
    assert book.take_tickets(dropped, 1) and book.take_tickets(claimed, 1)
    book.claim(claimed, deadline=500)

    clock[0] += 9
    book.renew([dropped])
    clock[0] += 9
    assert book.tickets_out() == 2
    clock[0] += 2
    assert book.tickets_out() == 1


def test_searches_keep_their_places_while_those_ahead_of_them_move(book, clock):
    book.enter_search("dropped")
    moving = book.enter_search("moving")
    book.enter_search("behind", rows=2)
    with pytest.raises(SearchFull):
        book.enter_search("one too many")

    for _ in range(5):
        clock[0] += 6
        book.renew([moving])
    book.enter_search("in the dropped one's place")
    with pytest.raises(SearchFull):
        book.enter_search("one too many")
