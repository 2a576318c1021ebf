"""The contents of each report file, and how to tell such a file from a user's own."""

import base64
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from varicast.config.checks import flattened
from varicast.files import spreadsheet_table
from varicast.reporting.choices import choices
from varicast.reporting.comparison import Comparison
from varicast.reporting.markup import latex, markdown
from varicast.reporting.names import in_print
from varicast.reporting.page import page
from varicast.reporting.pictures import CREATOR, figure_bytes
from varicast.reporting.published import published, variant
from varicast.reporting.runs import Runs
from varicast.reporting.studies import Study
from varicast.reporting.study_figures import study_figure

_OPENINGS = {
    ".md": rb"<!-- written by varicast",
    ".html": rb"<!doctype html><!-- written by varicast",
    ".tex": rb"% \\input this file \(it needs booktabs\)",
    # results.csv, a study's numbers, or what version 0.1.0 wrote for a study without any
    ".csv": rb"format,status,id,model,dataset,|dataset,[^\n]*,measure,mean,deviation\r?\n|\r\n$",
}
_FIRST_COLUMNS = ("format", "status", "id", "model", "dataset")


def written_by_varicast(path: Path) -> bool:
    if path.suffix in _OPENINGS:
        with path.open("rb") as file:
            return bool(re.match(_OPENINGS[path.suffix], file.read(1000)))
    picture, report = path.read_bytes(), path.with_name("report.html")
    # Version 0.1.0 did not sign its figures, but its report holds a copy of each.
    return CREATOR.encode() in picture or (
        bool(picture) and report.exists() and base64.b64encode(picture) in report.read_bytes()
    )


def documents(
    folder: Path, comparison: Comparison, studies: Sequence[Study]
) -> dict[Path, bytes | None]:
    """The files in the order of writing. None stands for a table that these runs do not have."""
    results = comparison.results
    board = comparison.leaderboards[results.metrics[0]]
    tests, papers = comparison.paired_tests(), results.published()
    tables = [board, tests, papers, choices(results), results.failures()]
    texts: dict[str, str | None] = {
        "results.md": markdown([results.main(), *(table for table in tables if table.sections)])
    }

    main = results.for_print()
    main.sections = [
        [[replace(cell, deviation="") for cell in row] for row in rows] for rows in main.sections
    ]
    texts["results.tex"] = latex(in_print(main))
    others = {"seeds": results.seeds(), "published": papers, "ranks": board, "tests": tests}
    for name, table in others.items():
        texts[f"results_{name}.tex"] = latex(in_print(table)) if table.sections else None

    pictures: dict[str, bytes] = {}
    for study in studies:
        name, figure = study.view.name, study_figure(study)
        texts[f"{name}.md"] = markdown([study.table])
        texts[f"{name}.tex"] = latex(in_print(study.table))
        texts[f"{name}.csv"] = _csv(study.numbers())
        pictures |= {f"{name}.{kind}": figure_bytes(figure, kind) for kind in ("png", "pdf")}
    shown = [(study.table, pictures[study.file("png").name]) for study in studies]
    texts["report.html"] = page(folder.resolve().name, comparison, shown)
    # Last, since a spreadsheet on Windows may hold it open.
    texts["results.csv"] = _csv(_all_runs(results.all_runs))
    encoded = {name: None if text is None else text.encode() for name, text in texts.items()}
    return {folder / name: content for name, content in (pictures | encoded).items()}


def _all_runs(runs: Runs) -> pd.DataFrame:
    rows = []
    for record, superseded in zip(runs.records, runs.all["superseded"], strict=True):
        paper = published(record)
        extra = {"variant": variant(record), "superseded": superseded, "code_parts": {}}
        rows.append(flattened({**record, **extra, "published": paper._asdict() if paper else {}}))
    frame = pd.DataFrame(rows, dtype=object)
    names = sorted(dict.fromkeys([*_FIRST_COLUMNS, *frame]), key=lambda n: n.startswith("config."))
    # Scores read `test_mse`; the config keeps the dots of its keys.
    return frame[names].rename(
        columns=lambda n: n if n.startswith("config.") else n.replace(".", "_")
    )


def _csv(frame: pd.DataFrame) -> str:
    return spreadsheet_table(frame).to_csv(index=False, lineterminator="\r\n")
