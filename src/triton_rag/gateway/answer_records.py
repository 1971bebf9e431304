"""Remembers who was given which answer, and writes answers and their ratings to the question log."""

import asyncio
import contextlib
import logging
import time
from collections import OrderedDict
from collections.abc import AsyncIterator

import msgspec

from triton_rag.errors import RagError, Unavailable
from triton_rag.feedback.entry import Entry, Rating, ShownDocument, Transcript
from triton_rag.feedback.log import QuestionLog
from triton_rag.gateway.auth.caller import Caller
from triton_rag.gateway.errors import HttpError
from triton_rag.rag.model import Question
from triton_rag.settings.pipeline import Pipeline
from triton_rag.store.disk import Corrupt
from triton_rag.store.listing import collection_folders
from triton_rag.store.permissions import document_key

# So many of the latest requests can be rated although they are not in the log.
_REMEMBERED = 50_000
_EARLIER_QUESTIONS = 5
_ERASE_SECONDS = 30
_log = logging.getLogger(__name__)


class AnswerRecords:
    def __init__(self, pipeline: Pipeline) -> None:
        settings = pipeline.question_log
        self._logs_every_answer = settings.enabled
        self._question_log = QuestionLog(retention_seconds=settings.retention_seconds)
        self._is_shared = bool(pipeline.index.shared)
        # Each request's entries without their transcripts, as JSON, which takes far less memory.
        self._recent: OrderedDict[str, list[bytes]] = OrderedDict()
        self._unwritten: list[Entry] = []
        self._has_unwritten, self._writing = asyncio.Event(), asyncio.Lock()

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Writes and erases entries in the background, so that no answer waits for the disk."""
        if self._logs_every_answer:
            # A log that cannot be written stops the gateway from starting.
            self._question_log.add([])
        tasks = [asyncio.create_task(self._keep_writing()), asyncio.create_task(self._keep_erasing())]
        try:
            yield
        finally:
            await self._write()
            for task in tasks:
                task.cancel()

    def note(self, entry: Entry) -> None:
        if self._logs_every_answer:
            self._unwritten.append(entry)
            self._has_unwritten.set()
        bare = msgspec.structs.replace(entry, transcript=None)
        self._recent.setdefault(entry.request_id, []).append(msgspec.json.encode(bare))
        if len(self._recent) > _REMEMBERED:
            self._recent.popitem(last=False)

    async def rate(self, caller: Caller, request_id: str, rating: Rating, comment: str | None) -> None:
        """Rates one of the caller's own answers. Another's is reported as not existing."""
        recent = [msgspec.json.decode(entry, type=Entry) for entry in self._recent.get(request_id, [])]

        def store() -> None:
            entries = recent or self._question_log.find(request_id)
            # A key that acts for its users may leave the user out, but may not name another.
            own = entries and entries[0].account == caller.account and caller.user in (None, entries[0].user)
            if not own:
                raise _not_found("this server no longer has that answer, or it is not yours")
            if not self._question_log.rate(request_id, rating, comment, recent):
                raise _not_found("this answer cannot be rated, because one of its documents was erased")

        # The answer may still be on its way to the log. A client that leaves must not stop that.
        await asyncio.shield(self._write())
        try:
            await asyncio.to_thread(store)
        except Unavailable as error:
            _log.error("Cannot store feedback: %s", error)
            raise Unavailable("the gateway cannot store feedback; its log says why") from None

    async def _keep_writing(self) -> None:
        while await self._has_unwritten.wait():
            await self._write()

    async def _write(self) -> None:
        async with self._writing:
            entries, self._unwritten = self._unwritten, []
            self._has_unwritten.clear()
            try:
                if entries:
                    await asyncio.to_thread(self._question_log.add, entries)
            except Unavailable as error:
                _log.error("%d question(s) were not logged: %s", len(entries), error)

    async def _keep_erasing(self) -> None:
        while True:
            try:
                await asyncio.to_thread(self._question_log.expire)
                if self._is_shared:
                    await asyncio.to_thread(self._apply_shared_purges)
            except (RagError, OSError) as error:
                _log.error("Cannot erase expired or purged questions: %s", error)
            await asyncio.sleep(_ERASE_SECONDS)

    def _apply_shared_purges(self) -> None:
        for name, folder in collection_folders().items():
            # The catalog reports a collection that cannot be read.
            with contextlib.suppress(Corrupt):
                if purges := folder.snapshot().purges:
                    self._question_log.apply_purges(name, purges, document_key)


def _not_found(message: str) -> HttpError:
    return HttpError(404, "request_not_found", message, "request_id")


def answer_entry(
    request_id: str, caller: Caller, collections: list[str], question: Question, reply: dict[str, str]
) -> Entry:
    """Describes a question that was answered or refused, by any route. `reply` has each output's text."""
    answer, details = reply.get("response", ""), msgspec.json.decode(reply["details"])
    sources = msgspec.json.decode(reply.get("sources", "[]"))
    shown = [*sources, *details.get("closest", [])]
    documents = (ShownDocument(each["collection"], each["doc_id"]) for each in shown)
    earlier = [turn.content for turn in question.history if turn.role == "user"]
    return Entry(
        request_id=request_id,
        time=time.time() - details["timings_ms"]["total"] / 1000,
        account=caller.account,
        key=caller.key,
        user=caller.user,
        collections=collections,
        release=details["release"],
        finish_reason=details["finish_reason"],
        confidence=details.get("confidence"),
        checks=details.get("checks", {}),
        documents=list(dict.fromkeys(documents)),
        transcript=Transcript(
            question=question.text,
            earlier_questions=earlier[-_EARLIER_QUESTIONS:],
            answer=answer,
            unsupported=[answer[start:end] for start, end in details.get("unsupported", [])],
            sources=["[{n}] {doc_id} ({start}-{end})\n{text}".format_map(each) for each in sources],
        ),
    )
