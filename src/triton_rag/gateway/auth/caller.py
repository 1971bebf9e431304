"""Describes who is calling, and decides what they may do."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from triton_rag.errors import InvalidRequest
from triton_rag.gateway.auth.keys import DEFAULT_PRIORITY
from triton_rag.gateway.errors import HttpError
from triton_rag.protocol.call import check_priority
from triton_rag.store.listing import DEFAULT, choose_collection, is_live, live_collections

_USER_CHARS = 256


@dataclass(frozen=True, kw_only=True)
class Caller:
    """The holder of a key or of a token. On a gateway that needs neither, `key` and `user` are None."""

    # The key's name.
    key: str | None = None
    # The token's user, or the one for whom a key says that it acts.
    user: str | None = None
    # Tells one key or signed-in user from another, whatever a request says. Rate limits are counted by it.
    account: str | None = None
    groups: tuple[str, ...] = ()
    # None allows every collection.
    allowed_collections: tuple[str, ...] | None
    may_write: bool
    highest_priority: int
    # In requests a minute.
    rate_limit: int | None = None

    def narrowed(self, groups: Sequence[str] | None, user: str | None) -> Self:
        """Returns the caller for one request, with only those of its groups that the request names."""
        if user and not (len(user) <= _USER_CHARS and user.isprintable()):
            raise InvalidRequest(f"user must have at most {_USER_CHARS} characters, all printable")
        kept = self.groups if groups is None else tuple(sorted(set(self.groups).intersection(groups)))
        # A token has already said who its user is.
        return replace(self, groups=kept, user=self.user or user or None)

    def may_use(self, collection: str) -> bool:
        return self.allowed_collections is None or collection in self.allowed_collections

    def collections(self) -> list[str]:
        return list(filter(self.may_use, live_collections()))

    def choose(self, asked: Sequence[str | None], param: str) -> list[str]:
        """Returns each row's collection. One that the caller may not use is reported as not existing."""
        # Listing the collections takes milliseconds where there are many.
        names = [name or DEFAULT for name in asked]
        if all(self.may_use(name) and is_live(name) for name in set(names)):
            return names
        if not (usable := self.collections()):
            raise HttpError(404, "model_not_found", "there is no collection that you can use", param)
        try:
            return [choose_collection(name or None, usable) for name in asked]
        except InvalidRequest as error:
            raise HttpError(404, "model_not_found", str(error), param) from None

    def priority(self, asked: int | None) -> int:
        check_priority(asked)
        if asked and asked < self.highest_priority:
            message = f"your highest priority is {self.highest_priority}"
            raise HttpError(403, "priority_denied", message, "priority")
        return asked or max(DEFAULT_PRIORITY, self.highest_priority)
