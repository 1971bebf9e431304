from triton_rag.rag.context.replies import later_replies
from triton_rag.rag.model import Candidate
from triton_rag.types import Passage


def candidate(doc_id, title, date="", heading="", start=0):
    place = {"start": start, "end": start + 4, "page": None, "metadata": {"date": date}}
    return Candidate(
        passage=Passage(doc_id=doc_id, title=title, heading=heading, text="Text", **place), score=0
    )


def test_the_best_later_replies_and_the_newest_go_with_an_email():
    candidates = [
        candidate("first.eml", "Offsite", "2024-04-02"),
        candidate("earlier.eml", "Offsite", "2024-04-01"),
        candidate("other.eml", "Re: Budget", "2024-04-09"),
        candidate("notes.txt", "Offsite", "2024-04-09"),
        candidate("quoted.eml", "Re: Offsite", "2024-04-09", "Quoted message"),
        *(candidate(f"{day}.eml", "AW: Re: Offsite", f"2024-04-0{day}") for day in (4, 3, 5, 8, 6)),
    ]
    assert [reply.passage.doc_id for reply in later_replies(candidates)] == ["4.eml", "3.eml", "8.eml"]
    assert later_replies(candidates[3:]) == []


def test_in_a_mailbox_the_later_messages_are_further_down():
    places = [(50, "Offsite"), (0, "Offsite"), (70, "Budget"), (90, "Re: Offsite")]
    candidates = [candidate("all.mbox", "all", heading=subject, start=start) for start, subject in places]
    assert later_replies(candidates) == candidates[3:]
