from triton_rag.rag.model import Question
from triton_rag.rag.pipeline import Rag


def test_a_doubtful_question_is_refused_only_where_the_llm_could_not_decline(pipeline, catalog):
    rag, question = (
        Rag(pipeline),
        Question(text="What is the hotel limit in Zanzibar?", collection="handbook"),
    )
    [found] = rag.search(catalog.get, [question])
    plain, as_json = rag.prepare(question, found, None), rag.prepare(question, found, None, "{}")

    assert (plain.details["confidence"], plain.prompt is None) == ("low", False)
    assert as_json.prompt is None and as_json.details["closest"]
    assert Rag(pipeline.changed(context={"refuse": False})).prepare(question, found, None, "{}").prompt
