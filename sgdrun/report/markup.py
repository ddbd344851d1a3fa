"""Pieces of Typst. Plain strings are escaped on the way in, so a user's text stays text."""

import re
from collections.abc import Sequence

PREAMBLE = """\
// Edit this file freely: `sgdrun report` then keeps it, and compiles it as it stands.
#set document(title: "Stochastic gradient descent: lab report", date: none)
#set page(paper: "a4", margin: (x: 2.2cm, y: 2cm), numbering: "1")
#set text(size: 10.5pt, lang: "en")
#set par(justify: true)
#set heading(numbering: "1.1")
#set table(stroke: none, inset: (x: 6pt, y: 3pt))
#show figure.caption: set text(size: 9.5pt)
#show figure.where(kind: table): set figure.caption(position: top)
#show table: set text(size: 9.5pt)
#show table: set par(justify: false)
#show figure: set block(above: 1.2em, below: 1.2em)
"""


def escape(text: object) -> str:
    plain = " ".join(str(text).split())
    plain = re.sub(
        r"""[\\#$*_`<>@\[\]~/"']|^[-+=]|-(?=[-?\d])|\.(?=\.\.)|(?<=^\d)\.(?= )""", r"\\\g<0>", plain
    )
    return re.sub(r"(?<=[αγB]) (=) | (±) ", r"~\1\2~", plain)


def paragraph(*sentences: str) -> str:
    return "\n".join(escape(sentence) for sentence in sentences if sentence)


def heading(text: str, level: int = 1) -> str:
    return f"{'=' * level} {escape(text)}"


def table(caption: str, header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    def cells(row: Sequence[str], mark: str = "") -> str:
        return ", ".join(f"[{mark}{escape(cell)}{mark}]" for cell in row)

    body = "".join(f"    {cells(row)},\n" for row in rows)
    return (
        f"#figure(\n  caption: [{escape(caption)}],\n  table(\n    columns: {len(header)},\n"
        "    align: (x, y) => if x == 0 { left } else { right },\n"
        f"    table.hline(), table.header({cells(header, '*')}), table.hline(stroke: 0.5pt),\n"
        f"{body}    table.hline(),\n  ),\n)"
    )


def figure(caption: str, *names: str, width: int = 92) -> str:
    images = ", ".join(
        f'image("figures/{name}.pdf", width: {width if len(names) == 1 else 100}%)' for name in names
    )
    body = images if len(names) == 1 else f"grid(columns: {len(names)}, gutter: 4pt, {images})"
    return f"#figure(\n  {body},\n  caption: [{escape(caption)}],\n)"
