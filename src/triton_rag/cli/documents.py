"""`documents` and `collections`, which call a running gateway. They need only the base dependencies."""

import argparse
import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from triton_rag.cli.common import Subcommands, add_command, pipeline_of, print_json, print_table
from triton_rag.cli.querying import as_utf8, connect, print_result, printable
from triton_rag.errors import RagError

if TYPE_CHECKING:
    from triton_rag.client.clients import Client

_Action = Callable[["Client", argparse.Namespace], None]


def register(subcommands: Subcommands) -> None:
    documents = _add_group(subcommands, "documents", "Put, get, list and delete a running server's documents")
    put = _add_action(documents, "put", _put, "Add or replace files, all of them or none")
    put.add_argument("files", nargs="+", type=Path, metavar="FILE", help="- reads standard input")
    put.add_argument("--id", type=as_utf8, help="for one file; default: its name")
    put.add_argument("--prefix", type=as_utf8, default="", help="goes before each id, such as hr/")
    put.add_argument("--metadata", type=as_utf8, default="{}", metavar="JSON")
    put.add_argument("--group", action="append", type=as_utf8, metavar="G", help="who may see them; repeat")
    get = _add_action(documents, "get", _get, "Write an uploaded file to standard output")
    get.add_argument("--text", action="store_true", help="print the extracted text, of any document")
    delete = _add_action(documents, "delete", _delete, "Delete an uploaded document")
    listing = _add_action(documents, "list", _list, "List the documents that you may see")
    listing.add_argument("--prefix", type=as_utf8, default="", help="only ids that start with this")
    for parser in (get, delete):
        parser.add_argument("id", type=as_utf8, metavar="ID")
    for parser in (put, get, delete, listing):
        parser.add_argument("--collection", metavar="C", help="default: default")

    collections = _add_group(subcommands, "collections", "List and delete a running server's collections")
    _add_action(collections, "list", _list_collections, "List the collections that you may use")
    delete = _add_action(collections, "delete", _delete_collection, "Delete a collection, with no way back")
    delete.add_argument("collection", metavar="C")


def _add_group(subcommands: Subcommands, name: str, summary: str) -> Subcommands:
    parser = subcommands.add_parser(name, help=summary, description=summary)
    return parser.add_subparsers(required=True, metavar="ACTION")


def _add_action(actions: Subcommands, name: str, action: _Action, summary: str) -> argparse.ArgumentParser:
    def run(arguments: argparse.Namespace) -> None:
        arguments.url = arguments.url or pipeline_of(arguments).gateway.url
        with connect(arguments) as client:
            action(client, arguments)

    parser = add_command(actions, name, run, summary)
    parser.add_argument("--url", help="the gateway's address; default: the pipeline's")
    parser.add_argument("--key", help="a key or an access token; default: $TRITON_RAG_KEY")
    return parser


def _put(client: "Client", arguments: argparse.Namespace) -> None:
    result = client.put_documents(_files(arguments), _metadata(arguments), collection=arguments.collection)
    if arguments.json:
        print_result(result)
        return
    lines = [*(f"Put {each}" for each in result.documents), *(f"Removed {each}" for each in result.removed)]
    print(printable("\n".join(lines)))
    for warning in result.warnings:
        print(printable(f"warning: {warning}"), file=sys.stderr)


def _files(arguments: argparse.Namespace) -> dict[str, Path | bytes]:
    files: dict[str, Path | bytes] = {}
    for file in arguments.files:
        if file.is_dir():
            raise RagError(f"{file} is a folder; name its files, or use `triton-rag index --add`")
        if (piped := str(file) == "-") and not arguments.id:
            raise RagError("standard input needs --id, whose extension gives the format")
        if (doc_id := arguments.prefix + (arguments.id or as_utf8(file.name))) in files:
            raise RagError(
                f"two files would get the id {doc_id!r}; put them one at a time, each with its --id"
            )
        files[doc_id] = sys.stdin.buffer.read() if piped else file
    return files


def _metadata(arguments: argparse.Namespace) -> dict[str, Any]:
    try:
        metadata = {**json.loads(arguments.metadata)}
    except (ValueError, TypeError, RecursionError) as error:
        raise RagError(f"""--metadata must be JSON like '{{"team": "storage"}}': {error}""") from None
    if arguments.group and "groups" in metadata:
        raise RagError("give the groups in --group or in --metadata, and not in both")
    return metadata | ({"groups": arguments.group} if arguments.group else {})


def _get(client: "Client", arguments: argparse.Namespace) -> None:
    if arguments.json or arguments.text:
        document = client.get_document(arguments.id, collection=arguments.collection)
        print_result(document) if arguments.json else print(printable(document.text or ""))
    elif sys.stdout.isatty():
        raise RagError("a file's bytes could upset the terminal; add `> FILE`, or --text")
    else:
        sys.stdout.buffer.write(client.download_document(arguments.id, collection=arguments.collection))


def _delete(client: "Client", arguments: argparse.Namespace) -> None:
    client.delete_document(arguments.id, collection=arguments.collection)
    print_json({"deleted": arguments.id}) if arguments.json else print(f"Deleted {arguments.id}")


def _list(client: "Client", arguments: argparse.Namespace) -> None:
    from pydantic import RootModel

    documents = list(client.list_documents(arguments.prefix, collection=arguments.collection))
    if arguments.json:
        print_result(RootModel([each.model_dump(exclude={"text"}) for each in documents]))
        return
    rows = [["ID", "FROM", "GROUPS", "TITLE"]]
    for each in documents:
        groups = ", ".join(each.metadata.get("groups", ["-"]))
        cells = [each.id, "upload" if each.uploaded else "source", groups, each.title]
        rows.append([printable(cell).replace("\n", " ") for cell in cells])
    print_table(rows)


def _list_collections(client: "Client", arguments: argparse.Namespace) -> None:
    names = client.list_collections()
    print_json(names) if arguments.json else print(*(f"{name}\n" for name in names), sep="", end="")


def _delete_collection(client: "Client", arguments: argparse.Namespace) -> None:
    client.delete_collection(name := arguments.collection)
    print_json({"deleted": name}) if arguments.json else print(f"Deleted the collection {name}")
