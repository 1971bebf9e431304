"""Turns the permissions that rclone reports into groups.

The shapes are those of rclone's `backend/drive/metadata.go` and `backend/onedrive/api/types.go`. A link that
anyone may use grants nothing here, since the drive's own search does not show such a file either.
"""

from collections.abc import Iterator, Mapping
from datetime import UTC, datetime

import msgspec

# Whoever is granted this makes a file as open as one without groups.
ANYONE = "anyone"
_GOOGLE_ROLES = {"owner", "organizer", "fileOrganizer", "writer", "commenter", "reader"}
_MICROSOFT_ROLES = {"read", "write", "owner", "member", "sp.full control", "sp.owner", "sp.member"}
_EVERY_EMPLOYEE = "c:0-.f|rolemanager|spo-grid-all-users"
_ENTRA_GROUPS = ("c:0t.c|tenant|", "c:0o.c|federateddirectoryclaimprovider|")


class _Identity(msgspec.Struct, rename="camel", frozen=True):
    id: str = ""
    email: str = ""
    display_name: str = ""
    login_name: str = ""


class _Grantee(msgspec.Struct, rename="camel"):
    user: _Identity = _Identity()
    group: _Identity = _Identity()
    site_user: _Identity = _Identity()
    site_group: _Identity = _Identity()


class _Permission(msgspec.Struct, rename="camel"):
    # Google's
    type: str = ""
    role: str = ""
    email_address: str = ""
    domain: str = ""
    allow_file_discovery: bool = False
    deleted: bool = False
    expiration_time: datetime | None = None
    # Set if it shows only the file's name, or its published form.
    view: str = ""
    # Microsoft's
    roles: list[str] = []
    link: dict[str, object] = {}
    granted_to: _Grantee | None = None
    granted_to_v2: _Grantee | None = None
    granted_to_identities: list[_Grantee] = []
    granted_to_identities_v2: list[_Grantee] = []


def has_permissions(metadata: Mapping[str, str]) -> bool:
    """Google Drive gives every item the second of these keys, and OneDrive the third."""
    return not metadata.keys().isdisjoint(("permissions", "writers-can-share", "malware-detected"))


def is_in_shared_drive(metadata: Mapping[str, str]) -> bool:
    """Such an item has no owner, and rclone leaves out all that it inherits."""
    return "writers-can-share" in metadata and "owner" not in metadata


def readers(metadata: Mapping[str, str]) -> set[str]:
    """Returns the groups that an item's own metadata lets read it. None may, if it cannot be understood."""
    try:
        permissions = msgspec.json.decode(metadata.get("permissions", "[]"), type=list[_Permission])
    except msgspec.DecodeError:
        return set()
    found = set(_user(metadata.get("owner", "")))
    for permission in permissions:
        found.update(_google(permission) if permission.type else _microsoft(permission))
    return found


def _google(permission: _Permission) -> Iterator[str]:
    ends = permission.expiration_time
    if permission.role not in _GOOGLE_ROLES or permission.deleted or permission.view:
        return
    if ends and ends.timestamp() <= datetime.now(UTC).timestamp():
        return
    if permission.type == "user":
        yield from _user(permission.email_address)
    elif permission.type == "group" and "@" in permission.email_address:
        yield permission.email_address.lower()
    elif permission.type == "domain" and permission.allow_file_discovery:
        yield f"domain:{permission.domain.lower()}"
    elif permission.type == "anyone" and permission.allow_file_discovery:
        yield ANYONE


def _microsoft(permission: _Permission) -> Iterator[str]:
    if _MICROSOFT_ROLES.isdisjoint(permission.roles) or permission.link.get("type") == "createOnly":
        return
    # The older fields describe a group as if it were a user.
    direct = permission.granted_to_v2 or permission.granted_to
    for grantee in filter(
        None, [direct, *(permission.granted_to_identities_v2 or permission.granted_to_identities)]
    ):
        login = (grantee.site_user.login_name or grantee.user.login_name).lower()
        if grantee.site_group.display_name:
            yield f"sharepoint:{grantee.site_group.display_name}"
        elif login.startswith(_EVERY_EMPLOYEE):
            yield "sharepoint:Everyone except external users"
        elif login.startswith(_ENTRA_GROUPS):
            # For a group's owners alone, this ends in "_o", while `group.id` is that of all its members.
            yield login.rpartition("|")[2]
        elif grantee.group.id:
            yield grantee.group.id.lower()
        else:
            # Never the display name, which its bearer chooses.
            names = (grantee.user.email, grantee.site_user.email, login.rpartition("|")[2], grantee.user.id)
            yield from _user(next((name for name in names if "@" in name), ""))


def _user(address: str) -> list[str]:
    return [f"user:{address.lower()}"] if "@" in address else []
