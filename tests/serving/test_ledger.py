import contextlib
import time

import pytest

from triton_rag.errors import Overloaded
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


def in_line(book, clock, name, rows=1, priority=2):
    clock[0] += 0.001
    key = book.enter_queue(name, deadline=1000, priority=priority)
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


def admit_beside(book, clock, others, rows, priority=2):
    """Admits a request with one ticket, which it returns at once, and gives `others` their turns."""
    key = in_line(book, clock, "wide", rows, priority)
    while not book.take_tickets(key):
        assert next_row(book, clock, others)
    book.claim(key, deadline=1000)
    book.return_row_ticket(key)
    return key


def next_row(book, clock, keys):
    clock[0] += 0.001
    key = next(filter(book.take_row_ticket, keys))
    book.return_row_ticket(key)
    return key


def test_waiting_rows_go_by_priority_and_then_by_turns(book, clock):
    generating(book, clock, "keeps the other slot", 1)
    keys = []
    for rows, priority in [(32, 3), (32, 2), (32, 2), (3, 1)]:
        keys.append(admit_beside(book, clock, keys, rows, priority))
    _, first, second, urgent = keys

    served = [next_row(book, clock, keys) for _ in range(6)]
    assert served[:2] == [urgent] * 2
    assert served[2:] in ([first, second] * 2, [second, first] * 2)


def test_a_flood_of_wide_requests_is_refused_and_holds_up_nobody_else(book, clock):
    generating(book, clock, "keeps the other slot", 1)
    flood = []
    with pytest.raises(Overloaded, match="rows of other requests"):
        for _ in range(40):
            flood.append(admit_beside(book, clock, flood, 32, priority=3))
    book.leave(book.last_key())

    assert len(flood) > 32
    assert book.rows_waiting(admit_beside(book, clock, flood, 1, priority=3)) == 0
    assert book.rows_waiting(admit_beside(book, clock, flood, 32, priority=1)) == 31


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


def test_a_ticket_that_is_handed_on_from_the_engine_expires_if_the_request_is_dropped(book, clock):
    book.unclaim(generating(book, clock, "dropped", 1))
    assert (book.tickets_out(), book.unclaimed()) == (1, 1)
    clock[0] += 11
    assert book.tickets_out() == 0
