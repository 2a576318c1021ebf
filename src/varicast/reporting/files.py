"""Write a folder's tables and report."""

import csv
import io
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from filelock import FileLock

from varicast.config.experiments import View
from varicast.errors import UserError
from varicast.files import spreadsheet_text, write_text
from varicast.reporting.grouping import flattened
from varicast.reporting.markup import latex, markdown
from varicast.reporting.page import page
from varicast.reporting.pictures import save_figure
from varicast.reporting.published import published, variant
from varicast.reporting.results import Results
from varicast.reporting.studies import Study, enrol, read_studies
from varicast.reporting.study_figures import study_figure
from varicast.runs.folder import Record, read_records

_OPENING_BYTES = 24


def write_reports(
    folder: Path, members: Sequence[tuple[View, str]] = ()
) -> tuple[Path, list[Study]]:
    """Rebuild the reports from every run in `folder` and below, and return the HTML page.

    `members` are the ids of runs that join the folder's studies, which are returned too.
    """
    try:
        # Read within the lock, or the slower of two sweeps would write the older table.
        with FileLock(folder / ".locks" / "report"):
            records = read_records(folder)
            results = Results(records)
            tables = results.tables()
            _rewrite(folder / "results.md", markdown(tables))
            _rewrite(folder / "results.tex", latex(tables[0]))
            enrol(folder, members)
            studies = read_studies(folder, records)
            for study in studies:
                _rewrite(study.file("md"), markdown([study.table]))
                _rewrite(study.file("tex"), latex(study.table))
                write_text(study.file("csv"), _csv_text(study.rows()))
                save_figure(study_figure(study), study.file("png"))
            title = folder.resolve().name
            _rewrite(folder / "report.html", page(title, results, tables, studies))
            # Last, since a spreadsheet on Windows may hold it open.
            _rewrite(folder / "results.csv", _csv(records, results.superseded))
    except OSError as error:
        raise UserError(f"Cannot write the reports in {folder}: {error.strerror}.") from None
    return folder / "report.html", studies


def _rewrite(path: Path, text: str) -> None:
    """Each kind of report always opens alike, which tells it from a user's file of that name."""
    opening = text.encode()[:_OPENING_BYTES]
    with suppress(FileNotFoundError), path.open("rb") as file:
        if file.read(len(opening)) != opening:
            raise UserError(
                f"{path} is not a report of varicast, and stays as it is. Move it, then run "
                "`varicast report` on its folder."
            )
    write_text(path, text)


def _csv(records: Sequence[Record], superseded: Sequence[Record]) -> str:
    old = set(map(id, superseded))
    rows = []
    for record in records:
        paper = published(record)
        extra = {"variant": variant(record), "superseded": id(record) in old}
        flat = flattened({**record, **extra, "published": paper._asdict() if paper else {}})
        # Scores read `test_mse`; the config keeps the dots of its keys.
        rows.append(
            {k if k.startswith("config.") else k.replace(".", "_"): v for k, v in flat.items()}
        )
    return _csv_text(rows)


def _csv_text(rows: Sequence[dict[str, Any]]) -> str:
    names = sorted(
        {name: None for row in rows for name in row}, key=lambda name: name.startswith("config.")
    )
    writer = csv.DictWriter(text := io.StringIO(), names)
    writer.writeheader()
    writer.writerows({key: _inert(value) for key, value in row.items()} for row in rows)
    return text.getvalue()


def _inert(value: Any) -> Any:
    return spreadsheet_text(value) if isinstance(value, str) else value
