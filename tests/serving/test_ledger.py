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


def in_line(book, clock, name, rows=1):
    clock[0] += 0.001
    key = book.enter_queue(name, deadline=1000)
    book.join_line(key, name, deadline=1000, rows=rows)
    return key


def generating(book, clock, name, rows):
    key = in_line(book, clock, name, rows)
    assert book.take_tickets(key)
    book.claim(key, deadline=1000)
    return key


def test_tickets_go_out_in_order_and_a_wide_request_takes_what_is_free(book, clock):
    first, wide, last = in_line(book, clock, "a"), in_line(book, clock, "b", 5), in_line(book, clock, "c")

    assert [book.take_tickets(last), book.take_tickets(first)] == [False, True]
    assert [book.take_tickets(last), book.take_tickets(wide), book.take_tickets(last)] == [False, True, False]
    assert (book.tickets_out(), book.rows_waiting(wide)) == (2, 4)


def test_waiting_rows_and_new_requests_take_turns(book, clock):
    wide = generating(book, clock, "wide", 32)
    first, second = in_line(book, clock, "a"), in_line(book, clock, "b")

    book.return_row_ticket(wide)
    assert [book.take_row_ticket(wide), book.take_tickets(first)] == [False, True]
    book.leave(first)
    assert [book.take_tickets(second), book.take_row_ticket(wide)] == [False, True]
    book.return_row_ticket(wide)
    assert [book.take_row_ticket(wide), book.take_tickets(second)] == [False, True]
    assert book.tickets_out() == 2


def test_a_flood_of_wide_requests_stays_in_the_queue(book, clock):
    oldest, admitted = generating(book, clock, "wide", 32), 1
    while True:
        book.return_row_ticket(oldest)
        if not book.take_tickets(key := in_line(book, clock, "wide", 32)):
            break
        admitted += 1
        book.return_row_ticket(key)
        book.claim(key, deadline=1000)
        assert book.take_row_ticket(oldest)

    assert admitted == 5
    assert book.take_row_ticket(oldest)


def test_each_priority_has_its_own_places_for_searches(book):
    book.enter_search("flood", rows=4, priority=3)
    with pytest.raises(SearchFull):
        book.enter_search("more", priority=3)
    book.enter_search("urgent", rows=4, priority=1)


def test_a_ticket_expires_unless_it_is_renewed_or_claimed(book, clock):
    dropped, claimed = in_line(book, clock, "a"), in_line(book, clock, "b")
    assert book.take_tickets(dropped) and book.take_tickets(claimed)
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
