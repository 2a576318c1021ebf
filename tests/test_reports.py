import csv
import shutil
import subprocess
from pathlib import Path

import pytest
from helpers import ODD_NAME, write_run

from varicast.reporting.files import write_reports

OUT = Path("out")


def tables():
    """results.md as lists of rows, by the first word of each title."""
    write_reports(OUT)
    found = {}
    for section in (OUT / "results.md").read_text(encoding="utf-8").split("## ")[1:]:
        rows = [line[2:-2].split(" | ") for line in section.splitlines() if line.startswith("| ")]
        found[section.split()[0]] = [rows[0], *rows[2:]]
    return found


def test_the_papers_layout():
    for horizon, base in ((24, 0.2), (192, 0.6)):
        write_run(f"pred_len={horizon} model=naive", base + 0.1)
        for seed, step in ((1, -0.01), (2, 0.01)):
            write_run(f"pred_len={horizon} attention=flow seed={seed}", base + step)
    assert tables()["Test"] == [
        [
            "dataset",
            "pred_len",
            "iflowformer MSE",
            "iflowformer MAE",
            "iflowformer n",
            "naive MSE",
            "naive MAE",
        ],
        ["demo", "24", "**0.200 ± 0.014**", "**0.400 ± 0.028**", "2", "0.300", "0.600"],
        ["demo", "192", "**0.600 ± 0.014**", "**1.200 ± 0.028**", "2", "0.700", "1.400"],
        ["demo", "avg", "**0.400 ± 0.014**", "**0.800 ± 0.028**", "2", "0.500", "1.000"],
    ]


def test_hyper_parameters_are_never_averaged_and_validation_picks():
    write_run("optimizer.lr=0.1", test=0.1, val=0.9)
    write_run("optimizer.lr=0.2", test=0.7, val=0.5)
    write_run("optimizer.lr=0.3", test=None)
    found = tables()
    assert found["Test"][1:] == [["demo", "24", "0.700", "1.400"]]
    assert [row[3:6] for row in found["Hyper-parameters:"][1:]] == [
        ["optimizer.lr=0.2", "**0.5000**", "0.700"],
        ["optimizer.lr=0.1", "0.9000", "0.100"],
        ["optimizer.lr=0.3", "", "failed"],
    ]


@pytest.mark.parametrize(
    ("key", "values"),
    [("features", ["M", "S"]), ("seq_len", ["48", "336"]), ("dataset.rows", ["900", "1000"])],
)
def test_what_changes_the_task_makes_rows(key, values):
    for value in values:
        write_run(f"{key}={value}", 0.5)
    header, *rows = tables()["Test"]
    assert (header[1], [row[1] for row in rows]) == (key, values)


def test_a_score_on_part_of_the_validation_split_cannot_win():
    write_run("trainer.limit_val_batches=1", test=0.1, val=0.1, windows=4)
    write_run("", test=0.7, val=0.5)
    assert tables()["Test"][1][2] == "0.700"


def test_no_average_over_a_missing_horizon():
    write_run("pred_len=24", 0.2)
    write_run("pred_len=48", None)
    write_run("pred_len=24 model=naive", 0.3)
    assert tables()["Test"][-1] == ["demo", "avg", "failed", "failed", "(1 failed)", "", ""]


def test_seeds_from_older_code_are_not_averaged_in():
    write_run("seed=1", 0.1, code="old")
    write_run("seed=2", 0.2, code="old")
    write_run("seed=1", 0.5, code="new")
    assert tables()["Test"][1][2] == "0.500"
    with (OUT / "results.csv").open() as file:
        rows = {row["test_mse"]: row["superseded"] for row in csv.DictReader(file)}
    assert rows == {"0.1": "True", "0.2": "True", "0.5": "False"}


def test_published_scores_stand_beside_matching_runs():
    for horizon in (96, 192, 336, 720):
        write_run(f"dataset=etth1 pred_len={horizon}", 0.454)
    rows = tables()["Test"]
    assert [row[4] for row in (rows[1], rows[-1])] == ["0.386 (+17.6%)", "0.454 (+0.0%)"]


@pytest.mark.parametrize(
    "change", ["seq_len=48", "features=MS", "dataset.split=[0.7,0.1,0.2]", "dataset.columns=[OT]"]
)
def test_no_published_score_for_another_protocol(change):
    write_run(f"dataset=etth1 {change}", 0.4)
    assert not any("paper" in title for title in tables()["Test"][0])


def test_names_stay_text():
    write_run("model=naive", 0.4, name=ODD_NAME)
    assert len(tables()["Test"][1]) == 4
    with (OUT / "results.csv").open(encoding="utf-8") as file:
        assert next(csv.DictReader(file))["dataset"] == "'" + ODD_NAME
    assert "<script" not in (OUT / "report.html").read_text(encoding="utf-8")


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
@pytest.mark.parametrize("main", ["results.tex", "paper.tex"])
def test_the_latex_compiles_alone_and_within_a_paper(main):
    every_letter = "".join(map(chr, range(33, 0x250)))
    for seed, name in enumerate(("[x", "*y", ODD_NAME, ODD_NAME, every_letter)):
        write_run(f"model=naive seed={seed}", 0.4 + seed, name=name)
    write_run("dataset=etth1", 0.4)
    write_reports(OUT)
    (OUT / "paper.tex").write_text(
        r"\documentclass{article}\usepackage{booktabs}\begin{document}"
        r"\begin{table}\input{results}\end{table}\typeout{reached the end}\end{document}"
    )
    done = subprocess.run(
        ["pdflatex", "-halt-on-error", main], cwd=OUT, capture_output=True, stdin=subprocess.DEVNULL
    )
    assert done.returncode == 0, done.stdout.decode(errors="replace")
    assert (b"reached the end" in done.stdout) == (main == "paper.tex")


def test_report_on_a_folder_without_runs(cli):
    Path("other").mkdir()
    Path("other/result.json").write_text('{"someone": "else"}')
    assert cli("report", ".")[::2] == (2, "error: There are no runs in ..\n")


@pytest.mark.parametrize("name", ["results.csv", "results.md", "results.tex", "report.html"])
def test_a_users_file_of_a_reports_name_is_kept(name, cli):
    write_run("model=naive", 0.5)
    (OUT / name).write_text("## mine")
    code, _, error = cli("report", OUT)
    assert (code, name in error, (OUT / name).read_text()) == (2, True, "## mine")


def test_a_narrow_terminal_gets_a_row_per_model(cli, monkeypatch):
    for index, model in enumerate(("dlinear", "naive", "rlinear", "seasonal_naive")):
        write_run(f"model={model}", 0.1 + index)
    monkeypatch.setenv("COLUMNS", "60")
    rows = [line.split() for line in cli("report", OUT)[1].splitlines() if line.startswith("demo")]
    assert (len(rows), rows[2]) == (4, ["demo", "24", "rlinear", "2.100", "4.200"])
