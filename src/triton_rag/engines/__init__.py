"""The engine process, its adapters and its callers.

`interface`, `wire`, `host` and the adapters run in the engine's own environment, so at module level
they import only the standard library and their engine.
"""
