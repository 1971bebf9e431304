"""Opens and closes what all of the gateway's requests share."""

import contextlib
from collections.abc import AsyncIterator
from dataclasses import dataclass

from aiohttp import web

from triton_rag.client.grpc_transport import AsyncGrpcTransport
from triton_rag.gateway.answer_records import AnswerRecords
from triton_rag.gateway.auth.audit import AuditLog
from triton_rag.gateway.auth.authenticator import Authenticator
from triton_rag.gateway.auth.rates import RateLimiter
from triton_rag.gateway.tracing import Tracing
from triton_rag.ingest.uploads.service import DocumentService
from triton_rag.settings.pipeline import Pipeline


@dataclass(frozen=True)
class Resources:
    pipeline: Pipeline
    triton: AsyncGrpcTransport
    authenticator: Authenticator
    rates: RateLimiter
    audit: AuditLog
    tracing: Tracing
    documents: DocumentService
    answers: AnswerRecords


RESOURCES = web.AppKey("resources", Resources)


@contextlib.asynccontextmanager
async def open_resources(pipeline: Pipeline) -> AsyncIterator[Resources]:
    async with contextlib.AsyncExitStack() as stack:
        tracing = stack.enter_context(contextlib.closing(Tracing(pipeline.monitoring)))
        triton = AsyncGrpcTransport(pipeline.server.address(pipeline.server.grpc_port))
        stack.push_async_callback(triton.close)
        audit = AuditLog(pipeline.gateway.audit_log)
        documents = stack.enter_context(contextlib.closing(DocumentService(pipeline)))
        authenticator, answers = Authenticator(pipeline.gateway), AnswerRecords(pipeline)
        await stack.enter_async_context(answers.running())
        yield Resources(pipeline, triton, authenticator, RateLimiter(), audit, tracing, documents, answers)
