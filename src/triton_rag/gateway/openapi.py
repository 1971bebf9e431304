"""Builds the OpenAPI document from the routes' declarations."""

import re
from importlib.metadata import version
from typing import Any

import msgspec
from pydantic import BaseModel

from triton_rag.gateway.errors import error_shape
from triton_rag.gateway.route import Route

_REFERENCE = "#/components/schemas/"


def openapi_document(routes: list[Route]) -> dict[str, Any]:
    schemas = _Schemas()
    paths: dict[str, dict[str, Any]] = {}
    for route in routes:
        if route.summary:
            path = route.template
            name = "_".join(re.findall(r"\w+", f"{route.method} {path}".lower()))
            operation = {"operationId": name} | _operation(route, schemas)
            paths.setdefault(path, {})[route.method.lower()] = operation
    key = {"type": "http", "scheme": "bearer", "description": "A key, or an OIDC access token"}
    return {
        "openapi": "3.1.0",
        "info": {"title": "triton-rag", "version": version("triton-rag")},
        "paths": paths,
        "components": {"schemas": schemas.named, "securitySchemes": {"key": key}},
    }


class _Schemas:
    """Turns types into JSON schemas, and gathers the named schemas to which they refer."""

    def __init__(self) -> None:
        self.named: dict[str, Any] = {}

    def of(self, kind: Any) -> dict[str, Any]:
        (schema,), named = msgspec.json.schema_components(
            [kind], schema_hook=self._of_pydantic_model, ref_template=_REFERENCE + "{name}"
        )
        self._add(named)
        return schema

    def content(self, body: Any) -> dict[str, Any]:
        return {
            kind if isinstance(kind, str) else "application/json": (
                {} if isinstance(kind, str) else {"schema": self.of(kind)}
            )
            for kind in (body if isinstance(body, tuple) else (body,))
        }

    def _of_pydantic_model(self, model: type[BaseModel]) -> dict[str, Any]:
        schema = model.model_json_schema(ref_template=_REFERENCE + "{model}")
        self._add(schema.pop("$defs", {}) | {model.__name__: schema})
        return {"$ref": _REFERENCE + model.__name__}

    def _add(self, named: dict[str, Any]) -> None:
        for name, schema in named.items():
            if self.named.setdefault(name, schema) != schema:
                raise TypeError(f"the routes have two types named {name}")


def _operation(route: Route, schemas: _Schemas) -> dict[str, Any]:
    success = {"description": "Success"} | (
        {"content": schemas.content(route.response)} if route.response else {}
    )
    failure = {"description": "An error", "content": schemas.content(error_shape(route.path))}
    operation: dict[str, Any] = {
        "summary": route.summary,
        "security": [{"key": []}] if route.keyed else [],
        "parameters": _parameters(route, schemas),
        "responses": {**dict.fromkeys(map(str, route.statuses), success), "default": failure},
    }
    if route.request:
        operation["requestBody"] = {"required": True, "content": schemas.content(route.request)}
    return operation


def _parameters(route: Route, schemas: _Schemas) -> list[dict[str, Any]]:
    in_path = [
        {"name": name, "in": "path", "required": True, "schema": {"type": "string"}}
        for name in re.findall(r"\{(\w+)\}", route.template)
    ]
    return in_path + [
        {
            "name": field.encode_name,
            "in": "query",
            "required": field.required,
            "schema": schemas.of(field.type),
        }
        for field in (msgspec.structs.fields(route.query) if route.query else ())
    ]
