"""Draws small PDF files. Courier's letters are 0.6 of the font size wide, so text can be aligned exactly."""

import zlib

import pypdfium2

SIZE = 10
LETTER = 0.6 * SIZE


def text(x, y, words, size=SIZE, bold=False):
    """`y` counts from the top of the page, which is 792 high."""
    escaped = words.replace("(", r"\(").replace(")", r"\)")
    return f"BT /{'B' if bold else 'F'} {size} Tf {x:.2f} {792 - y:.2f} Td ({escaped}) Tj ET"


def prose(y, *lines):
    return [text(72, y + 12 * number, line) for number, line in enumerate(lines)]


def rule(x0, y0, x1, y1):
    return f"0.5 w {x0:.2f} {792 - y0:.2f} m {x1:.2f} {792 - y1:.2f} l S"


def annotation(kind, x0, y0, x1, y1, extra=""):
    corners = f"{x0} {792 - y0} {x1} {792 - y0} {x0} {792 - y1} {x1} {792 - y1}"
    return f"<< /Subtype /{kind} /Rect [{x0} {792 - y1} {x1} {792 - y0}] /QuadPoints [{corners}] {extra} >>"


def table(y, rows, widths, aligns=None, *, header_align="<", ruled=False, bold=False, by_line=False):
    """A cell wraps at its line ends. `by_line` draws across the row, and not a cell at a time."""
    edges = [60 + sum(widths[:number]) for number in range(len(widths) + 1)]
    drawn, top = [], y
    for number, row in enumerate(rows):
        parts = []
        for column, cell in enumerate(row):
            align = header_align if number == 0 and header_align else (aligns or "<" * len(row))[column]
            for depth, line in enumerate(cell.splitlines()):
                room = widths[column] - 12 - len(line) * LETTER
                x = edges[column] + 6 + room * {"<": 0, "^": 0.5, ">": 1}[align]
                parts.append((depth, text(x, y + 12 + 11 * depth, line, bold=bold and number == 0)))
        drawn += [part for _, part in (sorted(parts, key=lambda part: part[0]) if by_line else parts)]
        drawn += [rule(edges[0], y, edges[-1], y)] * ruled
        y += 18 + 11 * max(cell.count("\n") for cell in row)
    if ruled:
        drawn += [rule(edges[0], y, edges[-1], y), *(rule(x, top, x, y) for x in edges)]
    return drawn


def patch(x0, y0, x1, y1, colour="1 1 1", state=""):
    return f"q {state} {colour} rg {x0} {792 - y1} {x1 - x0} {y1 - y0} re f Q"


def field(x0, y0, x1, y1, entries):
    name = f"/T (f{x0}x{y0})"
    return (
        f"<< /Type /Annot /Subtype /Widget /F 4 /Rect [{x0} {792 - y1} {x1} {792 - y0}] {name} {entries} >>"
    )


def picture(page, x0=0, y0=0, x1=612, y1=792, change=lambda image: image):
    """That part of another page as a picture, in the same place."""
    crop = x0, 792 - y1, 612 - x1, y0
    image = change(pypdfium2.PdfDocument(pdf(page))[0].render(2, crop=crop).to_pil().convert("L"))
    data = zlib.compress(image.tobytes()).hex()
    inline = f"BI /W {image.width} /H {image.height} /CS /G /BPC 8 /F [/AHx /Fl] ID {data}> EI"
    return f"q {x1 - x0} 0 0 {y1 - y0} {x0} {792 - y1} cm {inline} Q"


def pdf(*pages, info="", page_entries="", xfa=""):
    """A page is a list of what the functions above return."""
    names = {"F": "Courier", "B": "Courier-Bold", "Z": "ZapfDingbats"}
    fonts = " ".join(
        f"/{key} << /Type /Font /Subtype /Type1 /BaseFont /{name} >>" for key, name in names.items()
    )
    # It shows the right letters, and maps them to private characters.
    fonts += " /C << /Type /Font /Subtype /Type1 /BaseFont /Helvetica /ToUnicode 4 0 R >>"
    cipher = "1 begincodespacerange <00> <FF> endcodespacerange 1 beginbfrange <21> <7E> <E021> endbfrange"
    states = "/ExtGState << /Marker << /BM /Multiply >> /Sheer << /ca 0.3 >> >>"
    form = "/AcroForm << /Fields [] /XFA 5 0 R >>" if xfa else ""
    objects, kids = (
        [f"<< /Type /Catalog /Pages 2 0 R {form} >>", "", f"<< {info} >>", _stream(cipher), _stream(xfa)],
        [],
    )
    for page in pages:
        objects.append(_stream("\n".join(part for part in page if not part.startswith("<<"))))
        content = len(objects)
        objects += [part for part in page if part.startswith("<<")]
        annotations = " ".join(f"{number + 1} 0 R" for number in range(content, len(objects)))
        objects.append(
            f"<< /Type /Page /Parent 2 0 R /MediaBox [0 0 612 792] {page_entries} /Annots [{annotations}] "
            f"/Resources << /Font << {fonts} >> {states} >> /Contents {content} 0 R >>"
        )
        kids.append(f"{len(objects)} 0 R")
    objects[1] = f"<< /Type /Pages /Kids [{' '.join(kids)}] /Count {len(pages)} >>"
    body, index = "%PDF-1.4\n", f"xref\n0 {len(objects) + 1}\n0000000000 65535 f \n"
    for number, item in enumerate(objects, 1):
        index += f"{len(body):010} 00000 n \n"
        body += f"{number} 0 obj\n{item}\nendobj\n"
    trailer = (
        f"trailer\n<< /Root 1 0 R /Info 3 0 R /Size {len(objects) + 1} >>\nstartxref\n{len(body)}\n%%EOF"
    )
    return (body + index + trailer).encode()


def _stream(content):
    return f"<< /Length {len(content)} >>\nstream\n{content}\nendstream"
