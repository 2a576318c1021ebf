"""Write a folder's tables and report. pandas and the rest are imported on the first call."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock

from varicast.config.experiments import StudyView
from varicast.errors import UserError, listed
from varicast.files import atomic_write
from varicast.runs.folder import read_records

if TYPE_CHECKING:
    from varicast.reporting.comparison import Comparison
    from varicast.reporting.studies import Study


def write_reports(
    folder: Path,
    members: Sequence[tuple[StudyView, str]] = (),
    comparison: "Comparison | None" = None,
) -> "tuple[Path, list[Study]]":
    """Rebuild the reports from every run in `folder` and below, and return the HTML page.

    `members` are the ids of runs that join the folder's studies, which are returned too.
    `comparison` holds the folder's runs, if the caller has read them.
    """
    from varicast.reporting.comparison import Comparison
    from varicast.reporting.documents import documents, written_by_varicast
    from varicast.reporting.results import Results
    from varicast.reporting.runs import Runs
    from varicast.reporting.studies import update_studies

    try:
        # Read within the lock, or the slower of two sweeps would write the older table.
        with FileLock(folder / ".locks" / "report"):
            comparison = comparison or Comparison(Results(Runs(read_records(folder))))
            studies = update_studies(folder, comparison.results.all_runs, members)
            contents = documents(folder, comparison, studies)
            foreign = [p for p in contents if p.exists() and not written_by_varicast(p)]
            for path, content in contents.items():
                if path in foreign:
                    continue
                if content is None:
                    path.unlink(missing_ok=True)
                else:
                    with atomic_write(path) as file:
                        file.write(content)
    except OSError as error:
        raise UserError(f"Cannot write the reports in {folder}: {error.strerror}.") from None
    if in_the_way := [str(path) for path in foreign if contents[path] is not None]:
        raise UserError(
            f"Not a report of varicast, and left as it is: {listed(in_the_way)}. Move it, then run "
            "`varicast report` on its folder."
        )
    return folder / "report.html", studies
