"""Gives the SDK's server our tools, for one authenticated request."""

import asyncio
from importlib.metadata import version
from typing import Any

import msgspec
from mcp import MCPError, types
from mcp.server.lowlevel import Server

from triton_rag.errors import RagError
from triton_rag.gateway.errors import as_http_error, unexpected
from triton_rag.gateway.exchange import Exchange, convert
from triton_rag.gateway.mcp.tools import TOOLS, ToolCall

_VERSION = version("triton-rag")
_NAMED_COLLECTIONS = 50


def tool_server(exchange: Exchange) -> Server[Any]:
    async def list_tools(*_: object) -> types.ListToolsResult:
        collections = exchange.caller.collections()
        has_llm = exchange.resources.pipeline.llm.engine != "none"
        offered = [name for name in TOOLS if has_llm or name != "ask"]
        return types.ListToolsResult(tools=[_described(name, collections) for name in offered])

    async def call_tool(_: object, call: types.CallToolRequestParams) -> types.CallToolResult:
        if call.name not in TOOLS:
            raise MCPError(types.INVALID_PARAMS, f"there is no such tool; there are {', '.join(TOOLS)}")
        # The SDK cancels a tool again at every await, which would keep it from cancelling its call to Triton.
        running = asyncio.create_task(_run(exchange, TOOLS[call.name], call.arguments or {}))
        try:
            return await asyncio.shield(running)
        finally:
            running.cancel()

    return Server("triton-rag", version=_VERSION, on_list_tools=list_tools, on_call_tool=call_tool)


def _described(name: str, collections: list[str]) -> types.Tool:
    _, named = msgspec.json.schema_components([TOOLS[name]])
    schema = named.pop(TOOLS[name].__name__)
    listed = ", ".join(collections[:_NAMED_COLLECTIONS]) + (", …" if collections[_NAMED_COLLECTIONS:] else "")
    return types.Tool(
        name=name,
        description=f"{schema.pop('description')} Collections: {listed or 'none'}.",
        input_schema=schema | ({"$defs": named} if named else {}),
        annotations=types.ToolAnnotations(read_only_hint=True, open_world_hint=False),
    )


async def _run(exchange: Exchange, tool: type[ToolCall], arguments: dict[str, Any]) -> types.CallToolResult:
    """Returns a failure as a result, so that the agent can read it and try again."""
    result: Any
    try:
        result = await convert(arguments, tool).run(exchange.service)
    except Exception as error:
        exchange.error = (
            as_http_error(error) if isinstance(error, RagError) else unexpected(error, exchange.id)
        )
        result = exchange.error.body(exchange.request.path)
    text = types.TextContent(type="text", text=msgspec.json.encode(result).decode())
    return types.CallToolResult(content=[text], structured_content=result, is_error=bool(exchange.error))
