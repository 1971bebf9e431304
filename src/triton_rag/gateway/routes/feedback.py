"""Serves `/v1/feedback`, where a caller rates one of its own answers."""

from typing import Annotated

import msgspec
from aiohttp import web

from triton_rag.feedback.entry import Rating
from triton_rag.gateway.exchange import Exchange, json_response
from triton_rag.gateway.route import Route


class FeedbackRequest(msgspec.Struct, forbid_unknown_fields=True):
    request_id: Annotated[str, msgspec.Meta(max_length=256)]
    rating: Rating
    # If this is left out, an earlier comment stays.
    comment: Annotated[str, msgspec.Meta(max_length=2000)] | None = None
    user: str | None = None


class FeedbackReceipt(msgspec.Struct):
    request_id: str
    rating: Rating


async def _feedback(exchange: Exchange) -> web.Response:
    given = await exchange.body(FeedbackRequest)
    exchange.narrow(None, given.user)
    await exchange.resources.answers.rate(exchange.caller, given.request_id, given.rating, given.comment)
    return json_response(FeedbackReceipt(given.request_id, given.rating))


ROUTES = [
    Route("POST", "/v1/feedback", _feedback, "Rate one of your answers", FeedbackRequest, FeedbackReceipt)
]
