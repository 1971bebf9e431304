"""Characters that a terminal obeys, that some readers take for a line end, or that reorder text."""

import re

CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def escape_controls(text: str) -> str:
    """Writes each as `\\uXXXX`. JSON, whose own encoders escape only some of them, keeps its meaning."""
    return CONTROL.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def restore_controls(text: str) -> str:
    def restored(found: re.Match[str]) -> str:
        return character if CONTROL.match(character := chr(int(found[1], 16))) else found[0]

    return re.sub(r"\\u([0-9a-f]{4})", restored, text)
