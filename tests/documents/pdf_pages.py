"""Draws small PDF files. Courier's letters are 0.6 of the font size wide, so text can be aligned exactly."""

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


def pdf(*pages, info=""):
    """A page is a list of what the functions above return."""
    fonts = " ".join(
        f"/{key} << /Type /Font /Subtype /Type1 /BaseFont /{name} >>"
        for key, name in {"F": "Courier", "B": "Courier-Bold"}.items()
    )
    kids = " ".join(f"{3 + 2 * number} 0 R" for number in range(len(pages)))
    objects = ["<< /Type /Catalog /Pages 2 0 R >>", f"<< /Type /Pages /Kids [{kids}] /Count {len(pages)} >>"]
    for page in pages:
        content = "\n".join(part for part in page if not part.startswith("<<"))
        annotations = " ".join(part for part in page if part.startswith("<<"))
        objects += [
            f"<< /Type /Page /Parent 2 0 R /MediaBox [0 0 612 792] /Resources << /Font << {fonts} >> >> "
            f"/Annots [{annotations}] /Contents {len(objects) + 2} 0 R >>",
            f"<< /Length {len(content)} >>\nstream\n{content}\nendstream",
        ]
    objects.append(f"<< {info} >>")
    body, index = "%PDF-1.4\n", f"xref\n0 {len(objects) + 1}\n0000000000 65535 f \n"
    for number, item in enumerate(objects, 1):
        index += f"{len(body):010} 00000 n \n"
        body += f"{number} 0 obj\n{item}\nendobj\n"
    roots = f"/Root 1 0 R /Info {len(objects)} 0 R /Size {len(objects) + 1}"
    trailer = f"trailer\n<< {roots} >>\nstartxref\n{len(body)}\n%%EOF"
    return (body + index + trailer).encode()
