"""The file types that can be read."""

# Extension: module in `readers`.
READERS = {
    "jsonl": "json_lines",
    "ndjson": "json_lines",
    "md": "markdown",
    "markdown": "markdown",
    "txt": "text",
    "text": "text",
    "rst": "text",
}


def extension(name: str) -> str:
    stem, _, suffix = name.rpartition("/")[2].rpartition(".")
    return suffix.strip().lower() if stem else ""
