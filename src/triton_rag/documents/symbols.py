"""Check boxes, and the signs of symbol fonts, which a file holds as letters or private characters."""

import re

from triton_rag.documents.numbering import BULLET

_TICKED, _EMPTY = "☒", "☐"
_MARKS = "☐☑☒✓✔✗✘"


def _signs(codes: str, signs: str) -> dict[int, str]:
    return dict(zip(bytes.fromhex(codes), signs, strict=True))


_SYMBOL = _signs("a3 b3 b1 b4 b8 b9 bb b0 6d 2d ae", "≤≥±×÷≠≈°µ−→")
_GREEK = {
    **dict(enumerate("ΑΒΧΔΕΦΓΗΙϑΚΛΜΝΟΠΘΡΣΤΥςΩΞΨΖ", ord("A"))),
    **dict(enumerate("αβχδεφγηιϕκλμνοπθρστυϖωξψζ", ord("a"))),
}
# By font, the Unicode character for each code that has a meaning. The others are ornaments.
_FONTS = {
    "symbol": {code: chr(code) for code in b"!#%&()+,./0123456789:;<=>?[]_{|}"}
    | _GREEK
    | _SYMBOL
    | _signs("2a a2 a5 ab ac ad af b7 d2 d3 d4 d6 de e5 7f", "*′∞↔←↑↓•®©™√⇒∑☐"),
    "wingdings": _signs("fb fc fd fe 78 6f 70 71 72 a8 a1 6d a4 6c 6e ab", "✗✓☒☑☒☐☐☐☐☐○○◉●■★")
    | _signs("4a 4b 4c 43 44 28 2a df e0 e1 e2 e7 e8 e9 ea f0", "☺😐☹👍👎☎✉←→↑↓←→↑↓→"),
    "wingdings 2": _signs("4f 50 51 52 53 54 a3 2a 30 98 99", "✗✓☒☑☒☒☐☐☐●○"),
    "webdings": _signs("61 72 63 67 6e", "✓✗☐■●"),
    "zapfdingbats": _signs("33 34 35 36 37 38 48 6c 6e 6f 70 71 72 75", "✓✔✗✗✗✘★●■☐☐☐☐◆"),
    "marlett": _signs("61 62 72", "✓✓✗"),
}
# Without its font, a private character may be a bullet, so it counts as the Symbol font's only near a digit.
_PRIVATE_SIGN = re.compile("[\uf020-\uf0ff](?:(?<=\\d.)|(?<=\\d .)|(?=\\d)|(?<=\\S .)(?= \\d))")


def box(ticked: bool) -> str:
    """A check box or a radio button."""
    return _TICKED if ticked else _EMPTY


def task(done: bool) -> str:
    """The marker of an item in a task list, as Markdown writes it."""
    return f"{BULLET} [{'x' if done else ' '}]"


def bullet(character: str, font: str = "") -> str:
    """A list's marker. A tick, a cross or a box says more than a dot does."""
    sign = translate(character, font).strip()
    return sign if sign and sign in _MARKS else BULLET


def symbol_font(name: str) -> str:
    """Empty for a font of letters."""
    return name if name.lower() in _FONTS else ""


def translate(text: str, font: str) -> str:
    """The text as this font shows it."""
    if (signs := _FONTS.get(font.strip("'\" ").lower())) is None:
        return text
    return re.sub("[!-\xff\uf020-\uf0ff]", lambda found: signs.get(ord(found[0]) & 0xFF, " "), text)


def signs_near_digits(text: str) -> str:
    return _PRIVATE_SIGN.sub(lambda sign: _SYMBOL.get(ord(sign[0]) & 0xFF, sign[0]), text)
