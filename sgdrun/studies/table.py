"""A study's table, for a terminal, a notebook or a paper. In every form, names stay text."""

import html
import re
from dataclasses import dataclass

from sgdrun.text import printable, table_text

LATEX = {
    **{character: "\\" + character for character in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "`": r"\textasciigrave{}",
    "[": "{[}",  # after the end of a row, this and the star would be its options
    "*": "{*}",
    "±": r"$\pm$",
    "×": r"$\times$",
    "−": "$-$",
    "₂": "$_2$",
    **{
        letter: f"$\\{name}$"
        for letter, name in zip(
            "αβγδεηθλμρστ",
            [
                "alpha",
                "beta",
                "gamma",
                "delta",
                "epsilon",
                "eta",
                "theta",
                "lambda",
                "mu",
                "rho",
                "sigma",
                "tau",
            ],
            strict=True,
        )
    },
}
NUMBER = re.compile(r"[-+×]?[0-9][-+0-9.,e%/ ±()to]*|-|")


def _one_line(text: str) -> str:
    return printable(" ".join(text.split()))


def markdown_text(text: str) -> str:
    """An underscore within a word means nothing to Markdown, and stays as it is."""
    return re.sub(r"[\\`*\[\]<>|&$~]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", _one_line(text))


def latex_text(text: str) -> str:
    escaped = "".join(LATEX.get(character, character) for character in _one_line(text))
    escaped = re.sub(r"([-'])(?=\1)", r"\1{}", escaped)  # two in a row would become one dash or quote
    return re.sub(r"^-(?=\d)", "$-$", escaped)


@dataclass(frozen=True, repr=False)
class Table:
    header: list[str]
    rows: list[list[str]]
    notes: list[str]

    @classmethod
    def of(cls, columns: dict[str, list[str]], notes: list[str]) -> "Table":
        return cls(list(columns), [list(row) for row in zip(*columns.values(), strict=True)], notes)

    def _holds_numbers(self) -> list[bool]:
        return [all(NUMBER.fullmatch(row[column]) for row in self.rows) for column in range(len(self.header))]

    def __repr__(self) -> str:
        return "\n".join([table_text(self.header, self.rows), "", *self.notes]).rstrip()

    def markdown(self) -> str:
        header, *rows = ([markdown_text(cell) for cell in row] for row in (self.header, *self.rows))
        rule = ["---:" if numbers else "---" for numbers in self._holds_numbers()]
        lines = [f"| {' | '.join(row)} |" for row in (header, rule, *rows)]
        return "\n".join([*lines, "", *map(markdown_text, self.notes)]).rstrip() + "\n"

    def latex(self) -> str:
        """A `tabular` that needs no package. The notes are comments, as material for a caption."""
        header, *rows = (" & ".join(map(latex_text, row)) + r" \\" for row in (self.header, *self.rows))
        columns = "".join("r" if numbers else "l" for numbers in self._holds_numbers())
        lines = [f"% {latex_text(note)}" for note in self.notes]
        lines += [rf"\begin{{tabular}}{{{columns}}}", r"\hline", header, r"\hline", *rows]
        return "\n".join([*lines, r"\hline", r"\end{tabular}"]) + "\n"

    def _repr_html_(self) -> str:
        def row_of(tag: str, cells: list[str]) -> str:
            return "<tr>" + "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in cells) + "</tr>"

        body = "".join(row_of("td", row) for row in self.rows)
        table = f"<table><thead>{row_of('th', self.header)}</thead><tbody>{body}</tbody></table>"
        notes = "<br>".join(map(html.escape, self.notes))
        return (
            f'<div class="tex2jax_ignore mathjax_ignore">{table}<p>{notes}</p></div>'  # a $ is a dollar sign
        )
