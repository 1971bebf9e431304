"""LangChain's own classes, and our retriever, against the gateway."""

import asyncio

import pytest
from langchain_openai import ChatOpenAI, OpenAIEmbeddings
from langchain_openai.chat_models.base import OpenAIRefusalError
from pydantic import BaseModel, ValidationError

from tests.doubles.scripted_engine import script
from tests.gateway.front import BACKUPS
from triton_rag import AccessDenied
from triton_rag.langchain import TritonRagRetriever


class Retention(BaseModel):
    days: int


@pytest.fixture
def where(front):
    return {"model": "default", "base_url": f"{front.url}/v1", "api_key": front.key}


def test_chat_and_embeddings(where):
    model, question = ChatOpenAI(**where, stream_usage=True), script(say="35 days [1]. 备份")

    message = model.invoke([("system", "Be brief."), ("human", question)])
    assert (
        message.content == "".join(chunk.content for chunk in model.stream(question)) == "35 days [1]. 备份"
    )
    assert message.usage_metadata["output_tokens"] > 0
    assert len(OpenAIEmbeddings(**where, check_embedding_ctx_length=False).embed_query("a")) == 384


def test_structured_output(where):
    question = script(say='{"days": 35}')
    for method in ("json_schema", "json_mode"):
        model = ChatOpenAI(**where).with_structured_output(Retention, method=method)
        assert model.invoke(question) == Retention(days=35)
    filtered = ChatOpenAI(**where, extra_body={"filter": {"team": "nobody"}})
    with pytest.raises(OpenAIRefusalError):
        filtered.with_structured_output(Retention).invoke(question)


def test_the_retriever_works_in_a_chain_with_its_keys_rights(with_key):
    front = with_key(groups=("hr",))
    retriever = TritonRagRetriever(url=front.url, key=front.key, search_kwargs={"collection": "staff"})

    best = (retriever | (lambda found: found[0])).invoke("When are salaries paid?")
    assert (best.page_content, best.metadata["source"]) == ("Salaries are paid on the 25th.", "pay.md")
    assert [each.metadata["doc_id"] for each in retriever.invoke("salaries", groups=[])] == ["lunch.md"]
    (found,) = asyncio.run(retriever.ainvoke(BACKUPS, collection="default", filter={"team": "storage"}))
    assert found.metadata["metadata"]["team"] == "storage"
    assert front.key not in repr(retriever)


def test_the_retriever_refuses_what_would_widen_its_results(front):
    with pytest.raises(ValidationError, match="filter"):
        TritonRagRetriever(filter={"team": "storage"})
    with pytest.raises(TypeError, match="filters"):
        TritonRagRetriever(url=front.url, key=front.key).invoke(BACKUPS, filters={"team": "storage"})
    with pytest.raises(AccessDenied):
        TritonRagRetriever(url=front.url).invoke(BACKUPS)
