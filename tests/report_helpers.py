import json
import uuid
from pathlib import Path

from varicast.reporting.files import write_reports

OUT = Path("out")


def tables(*, rebuild=True):
    """results.md as lists of rows, by the first word of each title."""
    if rebuild:
        write_reports(OUT)
    found = {}
    for section in (OUT / "results.md").read_text(encoding="utf-8").split("## ")[1:]:
        rows = [line[2:-2].split(" | ") for line in section.splitlines() if line.startswith("| ")]
        found[section.split()[0]] = [rows[0], *rows[2:]]
    return found


def edit(record, *, copy=False, **changes):
    """Store `record` with `changes`: in its place, or as a copy that counts as another run."""
    record = record | changes
    if copy:
        record["id"] = uuid.uuid4().hex[:10]
        record["folder"] = str(OUT / f"run-{record['id']}")
        Path(record["folder"]).mkdir()
    stored = {key: value for key, value in record.items() if key != "folder"}
    Path(record["folder"], "result.json").write_text(json.dumps(stored))
    return record
