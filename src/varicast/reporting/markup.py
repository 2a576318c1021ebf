"""Tables as Markdown and LaTeX. Every name in them stays plain text."""

import re
import unicodedata
from collections.abc import Sequence

from varicast.reporting.table import Cell, Table


def _markdown_text(text: str) -> str:
    # An underscore within a word is not emphasis.
    return re.sub(r"[\\`*\[\]<>|&$~]|\b_|_\b", r"\\\g<0>", " ".join(text.split()))


def _markdown_cell(cell: Cell) -> str:
    text = _markdown_text(str(cell))
    return f"**{text}**" if cell.rank == 1 else text


def markdown(tables: Sequence[Table]) -> str:
    lines = ["<!-- written by varicast -->"]
    for table in tables:
        rows = [
            [_markdown_text(f"{group} {title}") for group, title in table.header],
            ["---" if index < table.labels else "--:" for index in range(len(table.header))],
            *(list(map(_markdown_cell, row)) for block in table.blocks for row in block),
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
    "–": "--",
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

    escaped = "".join(map(one, " ".join(text.split())))
    return re.sub(r"(?<![\w-])-(?=\d)", "$-$", escaped)  # a minus, not a hyphen


def _latex_cell(cell: Cell) -> str:
    text = _latex_text(cell.text)
    text = {1: rf"\textbf{{{text}}}", 2: rf"\underline{{{text}}}"}.get(cell.rank, text)
    return rf"\varicastdetail{{{text}}}{{{_latex_text(cell.suffix)}}}" if cell.suffix else text


_LATEX_START = r"""% \input this file (it needs booktabs), or compile it on its own.
\expandafter\ifx\csname @nodocument\endcsname\relax\def\varicastend{}\else
\documentclass{article}\usepackage{booktabs,graphicx}\usepackage[margin=0.75in]{geometry}
\def\varicastend{\end{document}}\begin{document}\pagestyle{empty}\fi
\begingroup
\def\varicasttable{%
"""
# \ifnum, unlike \ifdim, takes a box beyond TeX's largest length.
_LATEX_FIT = r"""}
% Use the largest type that fits the page. If none does, scale down (with graphicx).
\edef\varicastheight{\the\dimexpr.9\textheight}
\def\varicastset#1#2{\sbox0{#1\setlength\tabcolsep{#2}\varicasttable}}
\def\varicastfit#1#2{\ifnum\wd0>\linewidth\varicastset{#1}{#2}%
  \else\ifnum\ht0>\dimexpr\varicastheight\relax\varicastset{#1}{#2}\fi\fi}
\def\varicastdetail#1#2{#1\,{\scriptsize#2}}\varicastset\small{5pt}
\ifnum\wd0>\linewidth % small print goes under its number
  \def\varicastdetail#1#2{\vtop{\baselineskip=6pt\ialign{\hfil##\hfil\cr#1\cr\tiny#2\strut\cr}}}\fi
\varicastfit\footnotesize{3.5pt}\varicastfit\scriptsize{2.5pt}
\ifdefined\resizebox\ifnum\wd0<\maxdimen\ifnum\ht0<\maxdimen
  \ifdim\ht0>\varicastheight\sbox0{\resizebox{!}{\varicastheight}{\usebox0}}\fi
  \ifdim\wd0>\linewidth\sbox0{\resizebox{\linewidth}{!}{\usebox0}}\fi
\fi\fi\else\varicastfit\tiny{1.5pt}\fi
\edef\varicastwidth{\ifnum\wd0>\linewidth\the\linewidth\else\the\wd0 \fi}
\centering\usebox0\par"""


def _latex_header(table: Table) -> list[str]:
    lines, groups, rules, start = [], [], [], 1
    for name, width in table.groups:
        groups.append(rf"\multicolumn{{{width}}}{{c}}{{{_latex_text(name)}}}")
        if name:
            rules.append(rf"\cmidrule(lr){{{start}-{start + width - 1}}}")
        start += width
    if groups:
        lines += [" & ".join(groups) + r" \\", "".join(rules)]
    return [*lines, " & ".join(_latex_text(title) for _, title in table.header) + r" \\"]


def latex(table: Table) -> str:
    # Short numbers look best centred under a model's name.
    align = "l" * table.labels + ("c" if table.groups else "r") * (len(table.header) - table.labels)
    lines = [rf"\begin{{tabular}}[b]{{{align}}}", r"\toprule", *_latex_header(table)]
    for block in table.blocks:
        lines.append(r"\midrule")
        for index, row in enumerate(block):
            texts = list(map(_latex_cell, row))
            for label in range(table.labels - 1 if index else 0):  # a section's name stands once
                texts[label] = texts[label] if row[label] != block[0][label] else ""
            lines.append(" & ".join(texts) + r" \\")
    lines += [r"\bottomrule", r"\end{tabular}"]
    notes = " ".join(map(_latex_text, table.notes))
    below = rf"\smallskip\parbox{{\varicastwidth}}{{\raggedright\scriptsize {notes}}}\par"
    end = [below] if notes else []
    return "\n".join(
        [_LATEX_START + "\n".join(lines) + _LATEX_FIT, *end, r"\endgroup", r"\varicastend", ""]
    )
