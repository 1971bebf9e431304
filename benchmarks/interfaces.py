"""Times each feature through the interfaces that users call, beside a floor, on a small and a large input.

Usage: python -m benchmarks.interfaces [PART...] [--records N]

The server is real and its LLM is scripted, with no reranker and no checks, so that what is left is the cost
of the interface. CPU time counts the caller and all of the server's processes.
"""

import argparse
import csv
import io
import json
import os
import random
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import psutil
import pypdfium2
from msgspec.structs import replace

from benchmarks.index_corpus import one_page_pdf, sentences
from tests.doubles.scripted_engine import script
from tests.gateway.front import CHAT, INFER, MCP, MCP_HEADERS, SEARCH, Front, chat, tool_call
from tests.harness import SAMPLE, Deployment, infer_body, scripted_llm
from tests.steps.replies import TRIAL_REPLIES, written
from triton_rag import Client
from triton_rag.feedback.log import QuestionLog
from triton_rag.gateway.auth.keys import create_key
from triton_rag.models.encoder import load_encoder
from triton_rag.settings.encoder import EncoderSettings

QUESTION = script(say="Nightly backups are kept for 35 days.")
STREAMS, PAGES, PAGE_WORDS, KEYS = 100, 100, 150, 500
# Enough for the clock of another process, which ticks 100 times a second.
CALLS = 20
Work = Callable[[], object]


class Bench:
    """Each public method is a part. `large` is the collection that `uploads` makes."""

    def __init__(self, server: Deployment, records: int) -> None:
        self._server, self._records, self._chance = server, records, random.Random(0)
        self._encoder, self._numbers = load_encoder(EncoderSettings()), count()
        self._encoder.encode_passages(["word"])
        self._key = create_key("benchmark", write=True)[0]
        self._gateway, self._triton = Front(server.gateway_port, self._key), Front(server.http_port)
        self._client = Client(self._gateway.url, self._key)

    def calls(self) -> None:
        server, tensors = self._server, infer_body(query=QUESTION)
        direct = partial(self._post, self._triton, INFER, tensors)
        search = partial(self._post, self._triton, "/v2/models/rag_search/infer", tensors)
        streamed = partial(self._post, self._triton, "/v2/models/rag_stream/generate_stream")
        stream, through = partial(streamed, {"query": QUESTION}), partial(self._post, self._gateway)
        history = [*chat()["messages"], {"role": "assistant", "content": "Yes. " * 150}] * 90
        long_chat = {"messages": history + chat(QUESTION)["messages"]}
        long = partial(
            self._post, self._triton, INFER, infer_body(query=QUESTION, history=json.dumps(history))
        )
        for name, path, body, floor in (
            ("Gateway: infer", INFER, tensors, direct),
            ("Gateway: chat", CHAT, chat(QUESTION), direct),
            ("Gateway: chat of 181 messages", CHAT, long_chat, long),
            ("Gateway: chat, streamed", CHAT, chat(QUESTION, stream=True), stream),
            ("Gateway: responses", "/v1/responses", {"input": QUESTION}, direct),
            ("Gateway: responses, streamed", "/v1/responses", {"input": QUESTION, "stream": True}, stream),
            ("Gateway: search", SEARCH, {"query": QUESTION}, search),
            ("MCP: search", MCP, tool_call("search", query=QUESTION), search),
            ("MCP: ask", MCP, tool_call("ask", query=QUESTION), direct),
        ):
            self._row(name, partial(through, path, body), "Triton", floor, CALLS)
        for name, url in (("gRPC", f"grpc://127.0.0.1:{server.grpc_port}"), ("HTTP", self._triton.url)):
            with Client(url) as client:
                self._row(f"Client: ask over {name}", partial(client.ask, QUESTION), "Triton", direct, CALLS)
        self._row("Client: ask, gateway", partial(self._client.ask, QUESTION), "Triton", direct, CALLS)
        for size, times in ((1, CALLS), (2048, 1)):
            texts = [self._text(10) for _ in range(size)]
            embed = partial(through, "/v1/embeddings", {"input": texts})
            self._row(f"Embeddings: {size:,}", embed, "Encoder", partial(self._embed, texts), times)
        slow = script(say="word " * 30, seconds=3)
        with ThreadPoolExecutor(STREAMS) as pool:
            self._row(
                f"Gateway: {STREAMS} streams of 3 s at once",
                lambda: list(pool.map(partial(through, CHAT), [chat(slow, stream=True)] * STREAMS)),
                "Triton",
                lambda: list(pool.map(streamed, [{"query": slow}] * STREAMS)),
            )

    def commands(self) -> None:
        key, python = ("--key", self._key), partial(subprocess.run, [sys.executable, "-c", ""])
        self._row("`--help`", partial(self._run, "ask", "--help"), "Python", python, 3)
        for name, arguments in {
            "`ask`": ("ask", QUESTION),
            "`search`": ("search", QUESTION),
            "`ask --key`": ("ask", QUESTION, *key),
            "`documents list`": ("documents list", *key),
            "`collections list`": ("collections list", *key),
            "`extract`, a page": ("extract", next(SAMPLE.rglob("*.md"))),
            "`index`, unchanged": ("index", "--collection", "default"),
            "`render`": ("render", "repository"),
            **{f"`{name}`": (name,) for name in ("status", "releases", "keys", "questions")},
        }.items():
            self._row(name, partial(self._run, *arguments), "Python", python, 3)
        # It fails, since the ports are taken.
        self._row("`doctor`", partial(self._server.run, "doctor", check=False), "Python", python)

    def uploads(self) -> None:
        put = partial(self._client.put_document, collection="large")
        page = partial(self._text, PAGE_WORDS)
        self._row(
            "Upload: a page", lambda: put("a.txt", page()), "Encoder", lambda: self._embed([page()]), 10
        )
        pages, book, stream = [page() for _ in range(PAGES)], pypdfium2.PdfDocument.new(), io.BytesIO()
        for text in pages:
            book.import_pages(pypdfium2.PdfDocument(one_page_pdf(0, text)))
        book.save(stream)
        texts = [self._text(10) for _ in range(self._records)]
        lines = "".join(json.dumps({"_id": f"r{n}", "text": text}) + "\n" for n, text in enumerate(texts))
        notes = {f"notes/{n}.txt": self._text(10) for n in range(500)}
        files = partial(self._client.put_documents, notes, collection="large")
        for name, work, embedded in (
            (f"a PDF of {PAGES} pages", partial(put, "book.pdf", stream.getvalue()), pages),
            (f"{len(notes)} tiny files", files, list(notes.values())),
            (f"{len(texts):,} tiny records", partial(put, "records.jsonl", lines), texts),
        ):
            self._row(f"Upload: {name}", work, "Encoder", partial(self._embed, embedded))
        self._row("Upload: those records again", partial(put, "records.jsonl", lines))
        self._row("Upload: a page beside them", lambda: put("a.txt", page()), times=10)

    def documents(self) -> None:
        client, large = self._client, {"collection": "large"}
        listing, ids = "/v1/collections/large/documents", (f"r{n}" for n in count(10))
        self._row("List: a page", partial(self._post, self._gateway, listing), times=CALLS)
        self._row("List: all", lambda: list(client.list_documents(**large)))
        self._row("Read: a record", partial(client.get_document, "r1", **large), times=CALLS)
        self._row("Read: the PDF's text", partial(client.get_document, "book.pdf", **large), times=CALLS)
        read = tool_call("read_document", doc_id="book.pdf", **large)
        self._row("Read: the same by MCP", partial(self._post, self._gateway, MCP, read), times=CALLS)
        for name, doc_id in (("the PDF", "book.pdf"), ("a record", "r1"), ("all records", "records.jsonl")):
            self._row(f"Download: {name}", partial(client.download_document, doc_id, **large), times=3)
        self._row("Search: the large collection", partial(client.search, "invoice", **large), times=CALLS)
        self._row("Delete: a record", lambda: client.delete_document(next(ids), **large), times=10)

    def steps(self) -> None:
        ask = self._client.ask
        for rows in (100, self._records * 10):
            lines = [f"{n},{'North' if n % 4 else 'South'},{n % 97}" for n in range(rows)]
            put = partial(self._client.put_document, "orders.csv", "\n".join(["Order,Region,Amount", *lines]))
            self._row(f"Upload: a table of {rows:,} rows", partial(put, collection="tables"))
            counting = partial(ask, "How many orders are in the South region?", collection="tables")
            assert counting().details.steps[0]["rows"] == rows // 4
            scan = partial(lambda lines: sum(row[1] == "South" for row in csv.reader(lines)), lines)
            self._row("Ask: a count over it", counting, "`csv`", scan, 5)
        listing = partial(ask, "Which documents mention payroll?", collection="large")
        self._row(f"Ask: a list of {listing().details.steps[0]['total']:,} documents", listing, times=5)

    def upkeep(self) -> None:
        server, home = self._server, self._server.folder / "home"
        for collection, doc_id in (("default", "notes.txt"), ("large", "r2")):
            (folder := server.folder / f"{collection}-notes").mkdir()
            for _ in range(3):
                (folder / "notes.txt").write_text(self._text(20))
                self._run("index", folder, "--add", "--collection", collection)
            self._row(f"`rollback`, {collection}", partial(self._run, "rollback", "--collection", collection))
            self._row(
                f"`purge`, {collection}", partial(self._run, "purge", doc_id, "--collection", collection)
            )
        self._row(
            "`backup`",
            partial(self._run, "backup", "backup"),
            "Copy",
            partial(shutil.copytree, home, server.folder / "copy"),
        )
        with Deployment(server.folder / "backup", self._settings(server.folder)) as restored:
            restored.environment["TRITON_RAG_HOME"] = str(restored.folder)
            self._row("Restore: `serve` on the backup", restored.start)
        self._row(
            "Delete: all records", partial(self._client.delete_document, "records.jsonl", collection="large")
        )
        self._row("Delete: the collection", partial(self._client.delete_collection, "large"))

    def logs(self) -> None:
        self._client.ask(QUESTION, collection="default")
        for number in range(KEYS):
            create_key(f"key{number}")
        self._row(f"`keys create`, {KEYS} keys", partial(self._run, "keys create", "another"))
        [entry], texts = (
            (log := QuestionLog()).newest(1),
            [self._text(10) for _ in range(self._records // 10)],
        )
        assert entry.transcript
        refused = replace(entry, finish_reason="no_answer", confidence="low", rating="down")
        for number in range(10):
            log.add(
                replace(
                    refused, request_id=f"{number}-{n}", transcript=replace(entry.transcript, question=text)
                )
                for n, text in enumerate(texts)
            )
        name = f"{self._records:,} logged"
        self._row(f"`questions`, {name}", partial(self._run, "questions"))
        self._row(f"`questions --export`, {name}", partial(self._run, "questions", "--export", "bad.csv"))
        gaps = partial(self._run, "questions", "--gaps")
        self._row(f"`questions --gaps`, {name}", gaps, "Encoder", partial(self._embed, texts))

    @staticmethod
    def _settings(folder: Path) -> dict[str, Any]:
        query = {"(--|Table t:) orders": {"say": written("COUNT(*)", "WHERE region = 'South'")}}
        (replies := folder / "replies.json").write_text(json.dumps(TRIAL_REPLIES | query))
        return {
            "llm": scripted_llm(folder, slots=STREAMS, options={"journal": "", "replies": str(replies)}),
            "admission": {"queue_size": STREAMS},
            "reranker": {"enabled": False},
            "context": {"refuse": False},
            "gateway": {"audit_log": "./audit.jsonl"},
            "question_log": {"enabled": True},
        }

    def _text(self, words: int) -> str:
        return sentences(self._chance, words)

    def _embed(self, texts: list[str]) -> None:
        self._encoder.encode_passages(texts)

    def _run(self, command: str, *arguments: object) -> None:
        self._server.run(command, *arguments)

    def _post(self, front: Front, path: str, body: dict[str, Any] | None = None) -> None:
        reply = front.send(path, body, MCP_HEADERS)
        assert reply.status == 200 and '"isError":true' not in reply.text, reply.text

    def _row(self, name: str, work: Work, peer: str = "", floor: Work | None = None, times: int = 1) -> None:
        cells = [name, *self._timed(work, times), peer, *(self._timed(floor, times) if floor else ())]
        print(f"{cells[0]:40}", *(f"{cell:>9}" for cell in cells[1:]), flush=True)

    def _timed(self, work: Work, times: int) -> tuple[str, str]:
        """Returns the median time and the mean CPU time. Work that is repeated gets a turn to warm up."""
        if times > 1:
            work()
        seconds, cpu = [], -self._server_cpu() - _own_cpu()
        for _ in range(times):
            began = time.perf_counter()
            work()
            seconds.append(time.perf_counter() - began)
        cpu += _own_cpu() + self._server_cpu()
        return f"{statistics.median(seconds) * 1000:,.0f}", f"{cpu / times * 1000:,.0f}"

    def _server_cpu(self) -> float:
        return sum(sum(each.cpu_times()[:4]) for each in psutil.Process().children(recursive=True))


def _own_cpu() -> float:
    return sum(sum(resource.getrusage(who)[:2]) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))


def main() -> None:
    parts = [name for name in vars(Bench) if not name.startswith("_")]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"default: {' '.join(parts)}")
    parser.add_argument("--records", type=int, default=20_000)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, Deployment(Path(name), Bench._settings(Path(name))) as server:
        os.environ["TRITON_RAG_HOME"] = server.environment["TRITON_RAG_HOME"]
        server.run("index", SAMPLE)
        bench = Bench(server.start(), arguments.records)
        print(f"{'Milliseconds':40}", *(f"{title:>9}" for title in ("Time", "CPU", "Floor", "Time", "CPU")))
        for part in arguments.parts or parts:
            getattr(bench, part)()
        print(f"Load average {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores")


if __name__ == "__main__":
    main()
