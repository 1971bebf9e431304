"""The commands `keys`, for the gateway's API keys, and `check-token`, for its sign-on tokens."""

import argparse
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from triton_rag.cli.common import Subcommands, add_command, pipeline_of, print_json, print_table
from triton_rag.errors import RagError
from triton_rag.text.controls import escape_controls

if TYPE_CHECKING:
    from triton_rag.gateway.auth.keys import Key


def register(subcommands: Subcommands) -> None:
    parser = add_command(subcommands, "keys", _list, "Create, list and revoke the gateway's API keys")
    actions = parser.add_subparsers(metavar="ACTION")
    create = _add_action(actions, "create", _create, "Make a key, and print it once")
    create.add_argument("name", metavar="NAME", help="whose key it is")
    create.add_argument("--collection", action="append", metavar="C", help="repeat for more; default: all")
    create.add_argument("--group", action="append", metavar="G", help="repeat for more; default: none")
    create.add_argument("--write", action="store_true", help="let it add, replace and delete documents")
    create.add_argument("--priority", type=int, choices=[1, 2, 3], help="the highest allowed; default: 2")
    create.add_argument("--rate-limit", type=int, metavar="N", help="requests a minute; default: no limit")
    _add_action(actions, "list", _list, "List the keys (the default)")
    _add_action(actions, "revoke", _revoke, "Revoke a key").add_argument("name", metavar="NAME")
    summary = "Say why a sign-on token is refused, or which groups and rights it gives"
    check = add_command(subcommands, "check-token", _check_token, summary)
    check.add_argument("token", nargs="?", metavar="TOKEN", help="default: read it from standard input")


def _add_action(
    actions: Subcommands, name: str, run: Callable[[argparse.Namespace], None], summary: str
) -> argparse.ArgumentParser:
    parser = add_command(actions, name, run, summary, prints_results=False)
    # A default here would undo a --json that stands before the action.
    parser.add_argument("--json", action="store_true", default=argparse.SUPPRESS, help="print JSON")
    return parser


def _list(arguments: argparse.Namespace) -> None:
    from triton_rag.gateway.auth.keys import read_keys

    print_json(list(map(_public, read_keys()))) if arguments.json else _print_keys(read_keys())


def _revoke(arguments: argparse.Namespace) -> None:
    from triton_rag.gateway.auth.keys import revoke_key

    key = revoke_key(arguments.name)
    print_json(_public(key)) if arguments.json else print(f"Revoked {key.name}")


def _create(arguments: argparse.Namespace) -> None:
    from triton_rag.gateway.auth.keys import DEFAULT_PRIORITY, create_key
    from triton_rag.store.collection import CollectionFolder

    folders = [CollectionFolder(name) for name in arguments.collection or ()]
    secret, key = create_key(
        arguments.name,
        tuple(folder.name for folder in folders) or None,
        tuple(arguments.group or ()),
        arguments.priority or DEFAULT_PRIORITY,
        arguments.rate_limit,
        arguments.write,
    )
    print_json({"key": secret, **_public(key)}) if arguments.json else print(secret, flush=True)
    print(
        "Copy this key now, since only its hash is kept. The gateway needs a key from now on.",
        file=sys.stderr,
    )
    for folder in folders:
        if not folder.path.exists():
            print(f"There is no collection {folder.name!r} yet.", file=sys.stderr)


def _check_token(arguments: argparse.Namespace) -> None:
    import asyncio

    from triton_rag.gateway.auth.provider import Provider
    from triton_rag.gateway.auth.tokens import token_holder, unverified_claims

    if not (oidc := pipeline_of(arguments).gateway.oidc):
        raise RagError(f"the pipeline {arguments.pipeline} has no [gateway.oidc]; name yours with --pipeline")
    token = "".join((arguments.token or sys.stdin.read()).split()).removeprefix("Bearer").strip("\"'")
    caller = asyncio.run(token_holder(token, Provider(oidc)))
    found: dict[str, Any] = {
        "user": caller.user,
        "groups": caller.groups,
        "collections": oidc.collections,
        "write": caller.may_write,
        # If the groups are missing, these show under which name the provider sends them.
        "claims": sorted(unverified_claims(token)),
    }
    if arguments.json:
        return print_json(found)
    print("This token is valid.")
    found |= {"user": [caller.user], "write": ["yes" if caller.may_write else "no"]}
    for name, value in found.items():
        print(f"{name:13}{escape_controls(', '.join(value)) or 'none'}")


def _public(key: "Key") -> dict[str, Any]:
    return {name: getattr(key, name) for name in key.__struct_fields__ if name != "sha256"}


def _print_keys(keys: "list[Key]") -> None:
    if not keys:
        print("There are no keys; `triton-rag keys create NAME` makes one")
        return
    rows = [["NAME", "COLLECTIONS", "GROUPS", "PRIORITY", "RATE LIMIT", "CREATED", "REVOKED", "WRITE"]]
    for key in keys:
        collections = "all" if key.collections is None else ", ".join(key.collections)
        rate = f"{key.rate_limit}/min" if key.rate_limit else ""
        cells = [key.name, collections, ", ".join(key.groups), key.priority, rate, key.created, key.revoked]
        rows.append([str(cell or "-") for cell in (*cells, key.write and "yes")])
    print_table(rows)
