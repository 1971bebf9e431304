"""The document API over HTTP, through the Python clients and from the command line."""

import asyncio
import gzip
import io
import json
import socket
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from unittest import mock
from urllib.parse import quote

import httpx2
import pytest

from tests.documents.samples import pdf
from tests.doubles.oidc_provider import OidcProvider
from tests.gateway.front import HOSTILE, Front
from tests.harness import wait_for
from triton_rag import AccessDenied, AsyncClient, Client, InvalidRequest
from triton_rag.cli.main import main
from triton_rag.gateway.auth.keys import create_key
from triton_rag.gateway.documents import Documents
from triton_rag.ingest.build import build_index
from triton_rag.settings.pipeline import load_pipeline
from triton_rag.store.listing import collection_folders

PARKING = pdf([(72, 700, "Scooters are parked on the roof.")])


@pytest.fixture
def writer(with_key):
    return with_key(write=True, groups=("hr", "sales"))


@pytest.fixture
def collection(writer):
    """The name of a collection that does not exist yet, and is deleted afterwards."""
    yield (name := uuid.uuid4().hex)
    send(writer, "DELETE", name)


@pytest.fixture
def client(writer):
    with Client(writer.url, writer.key) as opened:
        yield opened


def send(front, method, path, **options):
    headers = {"Authorization": f"Bearer {front.key}"} if front.key else {}
    options["headers"] = headers | options.get("headers", {})
    url = f"{front.url}/v1/collections/{path}".removesuffix("/")
    return httpx2.request(method, url, timeout=120, trust_env=False, verify=False, **options)


def failure(reply):
    return reply.status_code, reply.json()["error"]["code"]


def audited(server, reply):
    entries = map(json.loads, (server.folder / "audit.jsonl").read_text().splitlines())
    own = [each for each in entries if each["request_id"] == reply.headers["X-Request-Id"]]
    return [(each["action"], each["user"], each["documents"]) for each in own]


def test_a_document_is_put_found_read_and_deleted(server, writer, client, collection):
    path, metadata = f"{collection}/documents/office/parking.pdf", {"groups": ["hr"], "floor": 9}
    put = send(writer, "PUT", path, content=PARKING, params={"metadata": json.dumps(metadata), "user": "ann"})
    assert put.json()["documents"] == ["office/parking.pdf"]
    (source,) = client.search(
        "Where are scooters parked?", collection=collection, filter={"floor": 9}
    ).sources

    original, text = send(writer, "GET", path), send(writer, "GET", path, params={"format": "text"})
    assert original.content == PARKING
    assert text.json()["text"][source.start : source.end] == source.text
    assert text.json()["metadata"].items() >= metadata.items()
    assert send(writer, "GET", path, params={"groups": '["sales"]'}).status_code == 404

    deleted = send(writer, "DELETE", path)
    assert not client.search("Where are scooters parked?", collection=collection).sources
    assert failure(send(writer, "GET", path)) == failure(send(writer, "DELETE", path))
    assert failure(send(writer, "GET", path)) == (404, "document_not_found")
    assert [audited(server, reply) for reply in (put, original, text, deleted)] == [
        [(action, user, ["office/parking.pdf"])]
        for action, user in (("put", "ann"), ("read", None), ("read", None), ("delete", None))
    ]


def test_an_uploaded_page_is_a_download(writer, collection):
    path = f"{collection}/documents/" + quote('site/a "b";é.html')
    send(writer, "PUT", path, content=f"<p>Hello</p>{HOSTILE}", headers={"Content-Type": "text/html"})
    headers = send(writer, "GET", path).headers

    assert (headers["Content-Type"], headers["X-Content-Type-Options"]) == (
        "application/octet-stream",
        "nosniff",
    )
    assert headers["Content-Disposition"] == "attachment; filename*=UTF-8''a%20%22b%22%3B%C3%A9.html"
    assert "sandbox" in headers["Content-Security-Policy"]


def test_ids_arrive_as_they_are_and_are_never_paths(server, client, collection):
    ids = ["~/outside.txt", "..\\outside.txt", "100%2F?#+ x.txt", 'c:\\"备份";.txt', "{a}.txt"]
    for doc_id in ("../../outside.txt", "/outside.txt", "a\nb.txt", "a" * 2000 + ".txt"):
        with pytest.raises(InvalidRequest, match=r"\bid\b"):
            client.put_document(doc_id, "Text.", collection=collection)
    client.put_documents({doc_id: f"This is {doc_id}" for doc_id in ids}, collection=collection)

    assert {each.id for each in client.list_documents(collection=collection)} == set(ids)
    for doc_id in ids:
        assert client.download_document(doc_id, collection=collection).decode() == f"This is {doc_id}"
    assert not list(server.folder.parent.rglob("outside.txt"))
    for doc_id in ("..", ".", ""):
        with pytest.raises(InvalidRequest):
            client.delete_document(doc_id, collection=collection)
    assert collection in client.list_collections()


def test_a_bad_upload_names_its_cause_and_changes_nothing(writer, client, collection):
    client.put_document("parking.pdf", PARKING, collection=collection)
    documents = f"{collection}/documents"
    good, bad = ("file", ("new.txt", b"New.")), ("file", ("parking.pdf", b"%PDF-"))
    form = {"Content-Type": "multipart/form-data; boundary=x"}
    cut_short = b'--x\r\nContent-Disposition: form-data; name=file; filename="new.txt"\r\n\r\nThe first half'
    for method, name, options, status, named in (
        ("PUT", "/parking.pdf", {"content": b"not a PDF"}, 422, "parking.pdf"),
        ("PUT", "/parking.pdf", {"content": b""}, 422, "empty"),
        ("PUT", "/new.exe", {"content": b"MZ"}, 415, "exe"),
        ("PUT", "/new.txt", {"content": b"New.", "params": {"metadata": "[]"}}, 400, "metadata"),
        ("PUT", "/new.txt", {"content": b"New.", "params": {"metdata": "{}"}}, 400, "metdata"),
        ("PUT", "/new.txt", {"content": b"New.", "params": {"groups": '["hr"]'}}, 400, "in metadata"),
        ("PUT", "/new.txt", {"content": b"New.", "params": {"metadata": '{"groups": "it"}'}}, 403, "it"),
        ("PUT", "/new.txt", {"files": [good]}, 400, "not a form"),
        ("POST", "", {"files": [good, bad]}, 422, "parking.pdf"),
        ("POST", "", {"files": [good], "data": {"groups": "hr"}}, 400, "in the URL"),
        ("POST", "", {"content": cut_short, "headers": form}, 400, "cut short"),
        ("POST", "", {"json": {}}, 400, "multipart"),
    ):
        reply = send(writer, method, documents + name, **options)
        assert (reply.status_code, named in reply.json()["error"]["message"]) == (status, True), reply.text

    assert [each.id for each in client.list_documents(collection=collection)] == ["parking.pdf"]
    assert client.download_document("parking.pdf", collection=collection) == PARKING


def test_a_sources_document_has_text_and_cannot_be_changed(writer):
    path = "staff/documents/lunch.md"
    assert send(writer, "GET", path, params={"format": "text"}).json()["text"] == "Lunch is served at noon."
    assert failure(send(writer, "GET", path)) == (404, "no_original")
    for method in ("PUT", "DELETE"):
        assert failure(send(writer, method, path, content=b"No lunch.")) == (409, "owned_by_source")


def test_lists_are_paged(writer, client, collection, monkeypatch):
    ids = [f"{folder}/{number}.txt" for folder in "ab" for number in range(3)]
    client.put_documents(dict.fromkeys(ids, "Some text."), collection=collection)
    monkeypatch.setattr("triton_rag.client.documents._PAGE_SIZE", 2)

    first = send(writer, "GET", f"{collection}/documents", params={"limit": 4}).json()
    assert ([each["id"] for each in first["data"]], first["next"]) == (ids[:4], ids[3])
    assert [each.id for each in client.list_documents(collection=collection)] == ids
    assert [each.id for each in client.list_documents("b/", collection=collection)] == ids[3:]
    assert client.list_collections() == list(collection_folders())
    assert send(writer, "GET", "", params={"limit": 0}).status_code == 400


def test_only_a_key_that_may_write_does_and_only_in_its_collections(with_key, client, collection):
    client.put_document("a.txt", "Some text.", collection=collection)
    reader, other = with_key(), with_key(write=True, collections=("staff",))
    document, form = f"{collection}/documents/a.txt", {"files": {"file": ("a.txt", b"Mine.")}}
    for front in (reader, other):
        replies = [
            send(front, "PUT", document, content=b"Mine."),
            send(front, "PUT", "another/documents/a.txt", content=b"Mine."),
            send(front, "POST", f"{collection}/documents", **form),
            send(front, "DELETE", document),
            send(front, "DELETE", collection),
        ]
        assert set(map(failure, replies)) == {(403, "write_denied")}

    assert [each.send("/v1/me").json["write"] for each in (reader, other)] == [False, True]
    assert send(reader, "GET", document).text == "Some text."
    assert send(other, "GET", "").json() == {"data": [{"name": "staff"}], "next": None}
    for rest in ("documents", "documents/a.txt"):
        forbidden, missing = send(other, "GET", f"{collection}/{rest}"), send(reader, "GET", f"none/{rest}")
        assert (forbidden.status_code, forbidden.text.replace(collection, "none")) == (404, missing.text)


def test_keyless_and_signed_in_writes_need_their_settings(collection, own_gateway):
    def put(front, **options):
        return send(front, "PUT", f"{collection}/documents/a.txt", content=b"Text.", **options).status_code

    open_to_all = own_gateway(keyless_writes=True)
    assert (put(own_gateway()), put(open_to_all)) == (403, 200)
    assert put(open_to_all, headers={"Origin": "https://example.com"}) == 403
    with OidcProvider() as provider:
        settings = provider.settings(collections=[collection], write_groups=["editors"])
        port = own_gateway(oidc=settings, keyless_writes=True).port
        editor, reader = (Front(port, provider.token("ann", [group])) for group in ("editors", "hr"))
        assert (put(editor), put(reader), put(Front(port))) == (200, 403, 401)
        assert send(editor, "DELETE", "staff").status_code == 403
    assert put(Front(open_to_all.port, create_key("reader")[0])) == 403


def test_nothing_is_changed_or_read_that_cannot_be_audited(client, collection, own_gateway, tmp_path):
    client.put_document("a.txt", "Old.", collection=collection)
    front = own_gateway(keyless_writes=True, audit_log=str(tmp_path / "gone/audit.jsonl"))
    path = f"{collection}/documents/a.txt"
    for method, target in (("PUT", path), ("DELETE", path), ("DELETE", collection), ("GET", path)):
        assert send(front, method, target, content=b"New.").status_code == 503

    assert client.get_document("a.txt", collection=collection).text == "Old."


def test_an_upload_over_the_limit_is_refused_however_it_is_sent(collection, own_gateway):
    front, path = own_gateway(keyless_writes=True, max_upload_mb=1), f"{collection}/documents/a.txt"
    half = b"word " * 110_000
    for options in (
        {"content": iter([half, half])},
        {"content": gzip.compress(half * 2), "headers": {"Content-Encoding": "gzip"}},
    ):
        assert failure(send(front, "PUT", path, **options)) == (413, "request_too_large")
    for files in ({"a.txt": half, "b.txt": half * 20}, {f"{number}.txt": "a" for number in range(1001)}):
        with pytest.raises(InvalidRequest, match=r"limit of 1 MB|at most 1000 files"):
            Client(front.url).put_documents(files, collection=collection)
    with start_put(front, path, 2**40) as connection:
        assert b" 413 " in connection.recv(100)


def start_put(front, path, length):
    """Sends the head of a request, and none of its body."""
    connection = socket.create_connection(("127.0.0.1", front.port), timeout=30)
    headers = f"Host: localhost\r\nAuthorization: Bearer {front.key}\r\nContent-Length: {length}"
    connection.sendall(f"PUT /v1/collections/{path} HTTP/1.1\r\n{headers}\r\n\r\n".encode())
    return connection


def test_an_upload_is_streamed_to_disk_and_dropped_if_it_is_cut_short(server, writer, client, collection):
    def staged():
        return [each for each in (server.folder / "home").rglob("0") if each.is_file()]

    with start_put(writer, f"{collection}/documents/a.txt", 2**25) as connection:
        # This is more than the other routes take.
        connection.sendall(b"word " * 2**21)
        wait_for(lambda: [each.stat().st_size for each in staged()] == [5 * 2**21])
    wait_for(lambda: not staged())
    assert collection not in client.list_collections()


def test_the_async_client(writer, collection, tmp_path):
    (file := tmp_path / "parking.pdf").write_bytes(PARKING)

    async def use():
        async with AsyncClient(writer.url, writer.key) as client:
            await asyncio.gather(
                client.put_document("parking.pdf", file, {"groups": ["hr"]}, collection=collection),
                client.put_documents({"a.txt": "Ä.", "b.txt": b"B."}, collection=collection),
            )
            await client.delete_document("b.txt", collection=collection)
            assert [each.id async for each in client.list_documents(collection=collection, groups=[])] == [
                "a.txt"
            ]
            assert (await client.get_document("a.txt", collection=collection)).text == "Ä."
            assert await client.download_document("parking.pdf", collection=collection) == PARKING
            with pytest.raises(AccessDenied):
                await client.put_document("parking.pdf", file, {"groups": ["it"]}, collection=collection)
            with pytest.raises(InvalidRequest, match="cannot read"):
                await client.put_document("c.txt", tmp_path / "missing", collection=collection)
            await client.delete_collection(collection)
            assert collection not in await client.list_collections()

    asyncio.run(use())


def test_the_commands(server, writer, collection, tmp_path, capsysbinary, monkeypatch):
    def run(*arguments):
        scope = ["--collection", collection] if arguments[0] == "documents" else []
        main([*map(str, arguments), *scope, "--pipeline", str(server.pipeline)])
        return capsysbinary.readouterr().out

    monkeypatch.setenv("TRITON_RAG_KEY", writer.key)
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b"# Lunch\n\nAt noon.")))
    (file := tmp_path / "parking.pdf").write_bytes(PARKING)

    assert run("documents", "put", file, "--prefix", "hr/", "--group", "hr") == b"Put hr/parking.pdf\n"
    run("documents", "put", "-", "--id", "lunch.md", "--metadata", '{"floor": 1}')
    assert run("documents", "list").splitlines()[1].split()[:3] == [b"hr/parking.pdf", b"upload", b"hr"]
    assert run("documents", "get", "hr/parking.pdf") == PARKING
    assert run("documents", "get", "hr/parking.pdf", "--text") == b"Scooters are parked on the roof.\n"
    run("documents", "delete", "hr/parking.pdf")
    assert [each["metadata"]["floor"] for each in json.loads(run("documents", "list", "--json"))] == [1]
    for arguments, named in (([file, file], "two files"), ([tmp_path], "folder"), (["-"], "--id")):
        with pytest.raises(SystemExit, match=named):
            run("documents", "put", *arguments)
    assert collection.encode() in run("collections", "list").split()
    run("collections", "delete", collection)
    assert collection not in json.loads(run("collections", "list", "--json"))


def test_writes_that_wait_hold_up_neither_the_event_loop_nor_reads(tmp_path):
    service, may_end, staged_on = mock.Mock(), threading.Event(), []

    @contextmanager
    def staging():
        staged_on.append(threading.current_thread())
        yield tmp_path
        staged_on.append(threading.current_thread())

    store = service.resources.documents
    store.staging = staging
    store.put = store.delete = store.delete_collection = lambda *_, **__: may_end.wait()

    async def read_during_writes():
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(1))
        documents = Documents(service, "desk")
        writes = [documents.put(mock.AsyncMock()), documents.delete("a"), documents.delete_collection()]
        waiting = asyncio.gather(*writes)
        await asyncio.sleep(0)
        try:
            return await asyncio.wait_for(documents.text("a"), 60)
        finally:
            may_end.set()
            await waiting

    assert asyncio.run(read_during_writes()) is store.text.return_value
    assert len(staged_on) == 2 and threading.current_thread() not in staged_on


def test_a_collection_shows_its_last_sync_and_the_problems_that_the_caller_may_see(
    server, writer, with_key, collection, tmp_path
):
    for name, text in {
        "a.txt": "Text.",
        "b.pdf": "%PDF-",
        "hr/c.pdf": "%PDF-",
        "hr/_meta.yaml": "groups: hr",
    }.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    build_index(load_pipeline(str(server.pipeline)), collection, [tmp_path])
    for front, ids in ((with_key(), ["b.pdf"]), (writer, ["b.pdf", "hr/c.pdf"])):
        reply = send(front, "GET", collection).json()
        assert [each["id"] for each in reply["problems"]] == ids and "corrupt" in reply["problems"][0][
            "cause"
        ]
    assert datetime.now(UTC) - datetime.fromisoformat(reply["last_sync"]) < timedelta(minutes=10)
    assert failure(send(with_key(collections=("staff",)), "GET", collection)) == (404, "unknown_collection")


def test_a_put_stops_when_its_client_hangs_up(server, writer, client, collection):
    def is_working():
        return any((server.folder / "home/collections").glob(".incoming/*/segment/originals"))

    body = "".join(f"Parcel {n} is in bay {n * 7}.\n\n" for n in range(500_000)).encode()
    head = f"PUT /v1/collections/{collection}/documents/large.txt HTTP/1.1\r\nHost: localhost\r\n"
    with socket.create_connection(("127.0.0.1", server.gateway_port)) as connection:
        connection.sendall(
            f"{head}Authorization: Bearer {writer.key}\r\nContent-Length: {len(body)}\r\n\r\n".encode() + body
        )
        wait_for(is_working)
        client.put_document("small.txt", "Twenty-two bytes here.", collection=collection)
    # Embedding it would take many minutes.
    wait_for(lambda: not is_working())
    assert [each.id for each in client.list_documents(collection=collection)] == ["small.txt"]
