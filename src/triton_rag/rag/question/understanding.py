"""Reads a question and its history into a query, before any document has been looked at."""

from triton_rag.rag.model import Query, Question
from triton_rag.rag.question.followups import earlier_turns, own_words
from triton_rag.rag.question.needs import need_of, subject_of_summary
from triton_rag.settings.retrieval import RetrievalSettings


def understand(question: Question, settings: RetrievalSettings) -> Query:
    need = need_of(question.text)
    earlier = earlier_turns(question.history) if settings.follow_ups else ""
    if earlier and not own_words(question.text):
        # "Can you give me more detail?" would find nothing of use.
        return Query(text=earlier, rewrites=question.rewrites, follows_up=True, need=need)
    subject = [subject_of_summary(question.text)] if need == "summary" else []
    return Query(text=question.text, earlier=earlier, rewrites=[*subject, *question.rewrites], need=need)
