import pytest

from triton_rag import InvalidRequest, Overloaded, RagError, Unavailable
from triton_rag.client.http_transport import _checked_event
from triton_rag.errors import UnknownCollection
from triton_rag.gateway.errors import as_http_error
from triton_rag.protocol.errors import Unreachable, tagged, triton_error
from triton_rag.serving.admission.ledger import SearchFull
from triton_rag.serving.calls import Cancelled, Expired, ExpiredInQueue, naming_row

PREFIX = "in ensemble 'rag_stream', [request id: 7] "


@pytest.mark.parametrize(
    ("raised", "kind", "code", "at_the_gateway"),
    [
        (RagError, RagError, "internal_error", (500, "internal_error")),
        (InvalidRequest, InvalidRequest, "invalid_request", (400, "invalid_request")),
        (UnknownCollection, InvalidRequest, "unknown_collection", (503, "unavailable")),
        (Unavailable, Unavailable, "unavailable", (503, "unavailable")),
        (Cancelled, Unavailable, "cancelled", (503, "unavailable")),
        (Expired, Unavailable, "timeout", (503, "unavailable")),
        (ExpiredInQueue, Overloaded, "overloaded", (429, "overloaded")),
        (SearchFull, Overloaded, "overloaded", (429, "overloaded")),
    ],
)
@pytest.mark.parametrize("words", ["anything", "Exceeds maximum queue size", "quoted [503 unavailable]"])
def test_the_code_decides_whatever_the_words_are(raised, kind, code, at_the_gateway, words):
    error = triton_error(PREFIX + tagged(raised(words)))

    assert (type(error), error.code, error.row) == (kind, code, None)
    assert str(error).removeprefix("the server is overloaded: ") == words
    assert (as_http_error(error).status, as_http_error(error).code) == at_the_gateway


@pytest.mark.parametrize("kind", [RagError, InvalidRequest, Unavailable, Overloaded])
def test_an_error_keeps_its_class_after_the_gateways_stream_has_begun(kind):
    with pytest.raises(RagError, match="the cause") as raised:
        _checked_event(as_http_error(kind("the cause")).body("/v1/chat/completions"))
    assert (type(raised.value), raised.value.code) == (kind, kind.code)


@pytest.mark.parametrize("row", [0, 3])
def test_the_row_at_fault_arrives_as_a_number(row):
    error = triton_error(tagged(naming_row(InvalidRequest("query is empty"), row, 4)), 400)
    assert (error.row, str(error)) == (row, f"row {row}: query is empty")


@pytest.mark.parametrize(
    ("message", "kind"),
    [
        ("Exceeds maximum queue size", Overloaded),
        ("Request timeout expired", Overloaded),
        ("Request for unknown model: 'rag_stream' has no available versions", Unreachable),
        ("Failed to process the request(s) for model instance 'intake_0'", Unreachable),
        ("something that nobody foresaw", RagError),
        ("from a newer server [409 conflict]", InvalidRequest),
    ],
)
def test_errors_in_a_stream_that_are_not_ours(message, kind):
    assert type(triton_error(PREFIX + message)) is kind
