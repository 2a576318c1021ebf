"""Run every analysis that applies, and write what it finds."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.image import imread
from torch.utils.tensorboard import SummaryWriter

from varicast.analysis.attention import attention
from varicast.analysis.errors import errors
from varicast.analysis.frequencies import frequencies
from varicast.analysis.lags import lags
from varicast.analysis.representations import cka_figure, representations
from varicast.analysis.run import AnalysedRun, Finding
from varicast.errors import NotApplicable, UserError
from varicast.files import spreadsheet_table, write_text
from varicast.reporting.pictures import save_figure
from varicast.reporting.published import variant
from varicast.reporting.terminal import note, say
from varicast.runs.folder import Record, RunFolder


def analyze(runs: Sequence[Path], out: Path | None) -> None:
    """Analyse each run. The plot across runs goes to `out`, or beside the first of them."""
    records = [_record(run) for run in dict.fromkeys(runs)]
    points = []
    try:
        for record in records:
            numbers = _analyze_run(record)
            if "cka" in numbers:
                names = {"run": Path(record["folder"]).name, "variant": variant(record)}
                scores = {"cka": numbers["cka"]["cka"], "mse": numbers["errors"]["mse"]}
                points.append(names | {"dataset": record["dataset"]} | scores)
        if len(points) > 1:
            out = out or Path(records[0]["folder"]).resolve().parent
            out.mkdir(parents=True, exist_ok=True)
            _write_table(pd.DataFrame(points), out / "cka.csv")
            save_figure(cka_figure(pd.DataFrame(points)), out / "cka.png", out / "cka.pdf")
            say(f"CKA against MSE: {out / 'cka.png'}")
    except OSError as error:
        raise UserError(
            f"Cannot write {error.filename or 'a temporary file'}: {error.strerror}."
        ) from None


def _record(run: Path) -> Record:
    folder = RunFolder(RunFolder.checkpoint_of(run).parent if run.exists() else run)
    if (record := folder.finished(need_weights=True)) is None:
        raise UserError(f"{run} is not the folder of a finished run with its best.ckpt.")
    return record


def _analyze_run(record: Record) -> dict[str, Any]:
    folder = Path(record["folder"])
    run, out = AnalysedRun(folder), folder / "analysis"
    out.mkdir(exist_ok=True)
    say(f"{folder.name}:")
    findings, skipped = errors(run), {}
    optional = {
        "attention": attention,
        "cka": representations,
        "lags": lags,
        "frequencies": frequencies,
    }
    for name, find in optional.items():
        try:
            findings[name] = find(run)
        except NotApplicable as reason:
            skipped[name] = str(reason)

    # A folder of its own: a second event file beside a live one would hide that from TensorBoard.
    for stale in out.glob("events.out.tfevents.*"):
        stale.unlink()
    with SummaryWriter(str(out)) as board:
        for name, finding in findings.items():
            _write(name, finding, out, board)
            floats = {k: x for k, x in finding.numbers.items() if isinstance(x, float)}
            for key, value in floats.items():
                board.add_scalar(f"{name}/{key}", value)
            if floats:
                say(f"  {name}: {', '.join(f'{key} {x:.3f}' for key, x in floats.items())}")
    for name, why in skipped.items():
        note(f"  no {name}: {why}")
    numbers = {name: finding.numbers for name, finding in findings.items()}
    write_text(out / "analysis.json", json.dumps(numbers | {"skipped": skipped}, indent=1) + "\n")
    say(f"  Pictures and numbers: {out}")
    return numbers


def _write(name: str, finding: Finding, out: Path, board: SummaryWriter) -> None:
    for title, table in finding.tables.items():
        _write_table(table, out / f"{title}.csv")
    if finding.figure is not None:
        save_figure(finding.figure, path := out / f"{name}.png", out / f"{name}.pdf")
        board.add_image(f"analysis/{name}", imread(path)[..., :3], dataformats="HWC")


def _write_table(table: pd.DataFrame, path: Path) -> None:
    text = spreadsheet_table(table).to_csv(index=False, float_format="%.6g", lineterminator="\n")
    write_text(path, text)
