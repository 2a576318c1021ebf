"""Tables as Markdown, LaTeX and HTML. Every name in them stays plain text."""

import html
import re
import unicodedata
from collections.abc import Callable, Sequence
from itertools import groupby

from varicast.reporting.results import Cell, Table


def _texts(row: Sequence[Cell], escape: Callable[[str], str], bold: str) -> list[str]:
    return [bold % escape(cell.text) if cell.bold else escape(cell.text) for cell in row]


def _groups(table: Table) -> list[tuple[str, int]]:
    """The upper line of the header, as titles with their widths; empty if there is none."""
    spans = [(group, len(list(columns))) for group, columns in groupby(g for g, _ in table.header)]
    return spans if any(group for group, _ in spans) else []


def _markdown_text(text: str) -> str:
    # An underscore within a word is not emphasis.
    return re.sub(r"[\\`*\[\]<>|&$~]|\b_|_\b", r"\\\g<0>", " ".join(text.split()))


def markdown(tables: Sequence[Table]) -> str:
    lines = ["<!-- written by varicast -->"]
    for table in tables:
        rows = [
            [_markdown_text(f"{group} {title}") for group, title in table.header],
            ["---" if index < table.labels else "--:" for index in range(len(table.header))],
            *(
                _texts(row, _markdown_text, "**%s**")
                for section in table.sections
                for row in section
            ),
        ]
        lines += [
            f"## {_markdown_text(table.title)}",
            "",
            *(f"| {' | '.join(row)} |" for row in rows),
            "",
        ]
        lines += [f"{_markdown_text(note)}\n" for note in table.notes]
    return "\n".join(lines)


_LATEX = {
    **{character: "\\" + character for character in "&%$#_{}"},
    **{character: f"{{{character}}}" for character in "[]*"},  # or a preceding \\ would take them
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": "$<$",
    ">": "$>$",
    "|": "$|$",
    '"': "''",
    "±": r"$\pm$",
}
# Accents and letters that pdfLaTeX has without further packages.
_ACCENTED = re.compile("[A-Za-z][\u0300-\u0304\u0306-\u0308\u030a-\u030c\u0327]|[ßæÆøØłŁ]")


def _latex_text(text: str) -> str:
    def one(character: str) -> str:
        if character.isascii() and character.isprintable():
            return _LATEX.get(character, character)
        if character < "\u0180" and _ACCENTED.fullmatch(unicodedata.normalize("NFD", character)):
            return character
        return _LATEX.get(character, f"(U+{ord(character):04X})")

    return "".join(map(one, " ".join(text.split())))


_LATEX_START = r"""% \input this file (it needs booktabs), or compile it on its own.
\expandafter\ifx\csname @nodocument\endcsname\relax\def\varicastend{}\else
\documentclass{article}\usepackage{booktabs}\usepackage[a3paper,landscape,margin=1cm]{geometry}
\def\varicastend{\end{document}}\begin{document}\fi
"""


def latex(table: Table) -> str:
    def line(texts: Sequence[str]) -> str:
        return " & ".join(texts) + r" \\"

    lines = [rf"\begin{{tabular}}{{{'l' * table.labels:r<{len(table.header)}}}}", r"\toprule"]
    if groups := _groups(table):
        lines.append(
            line([rf"\multicolumn{{{n}}}{{c}}{{{_latex_text(name)}}}" for name, n in groups])
        )
    lines.append(line([_latex_text(title) for _, title in table.header]))
    for section in table.sections:
        lines += [r"\midrule", *(line(_texts(row, _latex_text, r"\textbf{%s}")) for row in section)]
    lines += [r"\bottomrule", r"\end{tabular}"]
    lines += [rf"\par{{\footnotesize {_latex_text(note)}}}" for note in table.notes]
    return _LATEX_START + "\n".join([*lines, r"\varicastend", ""])


def html_table(table: Table) -> str:
    def line(tag: str, texts: Sequence[str]) -> str:
        kinds = [" class=text" * (index < table.labels) for index in range(len(texts))]
        cells = (f"<{tag}{kind}>{text}</{tag}>" for kind, text in zip(kinds, texts, strict=True))
        return f"<tr>{''.join(cells)}</tr>"

    groups = "".join(
        f"<th class=group colspan={n}>{html.escape(name)}</th>" for name, n in _groups(table)
    )
    titles = line("th", [html.escape(title) for _, title in table.header])
    bodies = (
        "<tbody>" + "\n".join(line("td", _texts(row, html.escape, "<b>%s</b>")) for row in section)
        for section in table.sections
    )
    notes = "".join(f"<p>{html.escape(note)}</p>" for note in table.notes)
    head = f"<thead><tr>{groups}</tr>{titles}</thead>"
    grid = f"<table>{head}{''.join(bodies)}</table>"
    return f"<h2>{html.escape(table.title)}</h2><div class=scroll>{grid}</div>{notes}"
