import csv
import errno
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from helpers import ODD_NAME, write_run
from report_helpers import OUT, edit, tables

from varicast.reporting.files import write_reports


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
    rows = tables()["Published"]
    assert [row[2] for row in (rows[1], rows[-1])] == ["0.386 (+17.6%)", "0.454 (+0.0%)"]


@pytest.mark.parametrize(
    "change", ["seq_len=48", "features=MS", "dataset.split=[0.7,0.1,0.2]", "dataset.columns=[OT]"]
)
def test_no_published_score_for_another_protocol(change):
    write_run(f"dataset=etth1 {change}", 0.4)
    assert "Published" not in tables()


def test_names_stay_text():
    write_run("model=naive", 0.4, name=ODD_NAME)
    assert len(tables()["Test"][1]) == 4
    with (OUT / "results.csv").open(encoding="utf-8") as file:
        assert next(csv.DictReader(file))["dataset"] == "'" + ODD_NAME
    assert "<script>alert" not in (OUT / "report.html").read_text(encoding="utf-8")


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


def test_look_backs_never_share_a_row(cli):
    write_run("model=naive", 0.5)
    write_run("model=dlinear seq_len=336", 0.4)
    assert tables()["Test"][1:] == [
        ["demo", "96", "24", "", "", "0.500", "1.000"],
        ["demo", "336", "24", "0.400", "0.800", "", ""],
    ]
    write_run("model=dlinear", 0.1, val=0.9, windows=9 + 336 - 96)
    assert cli("report", OUT, "--own-lookback", "--metrics", "mse")[0] == 0
    assert tables(rebuild=False)["Test"] == [
        ["dataset", "pred_len", "dlinear (L=336) MSE", "naive (L=96) MSE"],
        ["demo", "24", "**0.400**", "0.500"],
    ]


def test_a_look_back_for_each_horizon_keeps_its_mean():
    write_run("model=naive seq_len=48 pred_len=8", 0.2)
    write_run("model=naive seq_len=96 pred_len=16", 0.4)
    assert tables()["Test"][-1] == ["demo", "48–96", "avg", "0.300", "0.600"]


def test_a_validation_score_never_stands_beside_test_scores():
    write_run("model=naive", 0.5)
    edit(write_run("model=dlinear", 0.1, val=0.1), test=None)
    assert tables()["Test"][1] == ["demo", "24", "", "", "0.500", "1.000"]


def test_a_config_group_is_named_by_its_choice():
    for seed, (loss, node) in enumerate({"huber": {"delta": 1}, "mae": {}}.items()):
        run = write_run(f"model=naive seed={seed}", 0.5, val=seed)
        config = run["config"] | {"loss": {"_target_": f"my.{loss}", **node}}
        edit(run, config=config | {"choices": config["choices"] | {"loss": loss}})
    assert [row[3] for row in tables()["Hyper-parameters:"][1:]] == ["loss=huber", "loss=mae"]


def test_choosing_models_and_metrics(cli):
    for index, model in enumerate(("dlinear", "naive", "rlinear")):
        own = {"mse": 9, "mae": 1234.56 + index, "mape": 0.25}
        scores = {"mse": 1, "mae": 1, "mase": 0.9 - index / 10, "mape": 77, "original": own}
        edit(write_run(f"model={model}", 0.5), test=scores)
    assert (
        cli("report", OUT, "--models=rlinear,dlinear", "--metrics=MASE,original_mae,mape")[0] == 0
    )
    header, row = tables(rebuild=False)["Test"]
    assert header[2:5] == ["rlinear MASE", "rlinear MAE (own units)", "rlinear MAPE"]
    assert row[2:] == ["**0.700**", "1236.6", "**0.250**", "0.900", "**1234.6**", "**0.250**"]
    for words, remedy in {
        "--models dlinaer": "Did you mean dlinear?",
        "--metrics masse": "Did you mean mase?",
        "--baseline linear": "no model linear",
        "--baseline seasonal_naive": "Add model=seasonal_naive",
        "--datasets ecl": "Choose from: demo.",
    }.items():
        code, _, error = cli("report", OUT, *words.split())
        assert (code, remedy in error) == (2, True), error


def six_models():
    models = ("itransformer", "patchtst", "crossformer", "dlinear", "fedformer", "autoformer")
    for index, model in enumerate(models):
        run = write_run(f"model={model} preset=none dataset=etth1", 0.5)
        for horizon, seed in ((96, 1), (96, 2), (720, 1), (720, 2)):
            mse = 0.3 + 0.1 * (index if horizon == 96 else abs(index - 1.2)) + seed / 1000
            changes = {"pred_len": horizon, "seed": seed, "test": {"mse": mse, "mae": 0.4 + index}}
            edit(run, copy=(horizon, seed) != (96, 1), **changes)
    write_reports(OUT)
    return models


def test_the_latex_table_marks_the_best_two_and_counts_wins():
    six_models()
    text = (OUT / "results.tex").read_text(encoding="utf-8")
    names = re.findall(r"multicolumn\{2\}\{c\}\{(\w+)", text)
    assert names == [
        "Autoformer",
        "Crossformer",
        "DLinear",
        "FEDformer",
        "iTransformer",
        "PatchTST",
    ]
    [first], [wins] = (re.findall(rf"^{start} &.*", text, re.M) for start in ("ETTh1", "Wins"))
    assert re.findall(r"(textbf|underline)\{(.*?)\}", first) == [
        ("textbf", "0.301"),
        ("textbf", "0.400"),
        ("underline", "0.402"),
        ("underline", "1.400"),
    ]
    assert re.findall(r"\d", wins) == list("000000001210")
    assert "Mean over 2 seeds" in text
    assert "0.386" in (OUT / "results_published.tex").read_text(encoding="utf-8")
    assert "0.001 & 0.000 & 2" in (OUT / "results_seeds.tex").read_text(encoding="utf-8")


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_six_models_fit_a_two_column_paper():
    six_models()
    inputs = "".join(
        rf"\begin{{table*}}\input{{{t.name}}}\end{{table*}}" for t in OUT.glob("*.tex")
    )
    (OUT / "paper.tex").write_text(
        rf"\documentclass[twocolumn]{{article}}\usepackage{{booktabs}}\begin{{document}}x{inputs}"
        r"\end{document}"
    )
    done = subprocess.run(
        ["pdflatex", "-halt-on-error", "paper"],
        cwd=OUT,
        capture_output=True,
        stdin=subprocess.DEVNULL,
    )
    assert (done.returncode, b"Overfull" in done.stdout, b"too large" in done.stdout) == (
        0,
        False,
        False,
    )


@pytest.mark.parametrize(
    "damage",
    [
        lambda text: text[:200],
        lambda text: "[]",
        lambda text: text.replace('"val"', '"gone"'),
        lambda text: text.replace('"data"', '"gone"'),
        lambda text: text.replace('"mse": 0.25', '"mse": NaN'),
        lambda text: text.replace('"mse": 0.25', '"mse": "low"'),
        lambda text: text.replace('"status": "ok"', '"status": "failed"'),
        lambda text: re.sub(r'"format": \d+', '"format": null', text),
    ],
)
def test_a_damaged_record_is_named_and_left_out(damage, cli, caplog):
    write_run("model=naive", 0.5)
    path = Path(write_run("model=dlinear", 0.25)["folder"], "result.json")
    path.with_name("run.log").touch()
    path.write_text(damage(path.read_text()))
    code, out, _ = cli("report", OUT)
    assert (code, "1 finished, 0 failed" in out, f"{path} is left out" in caplog.text) == (
        0,
        True,
        True,
    )


@pytest.mark.parametrize("key", ["val", "naive"])
def test_a_run_with_a_damaged_record_is_trained_again(key, cli):
    command = ("train", "model=naive", "dataset.rows=400", "output_dir=out", "jobs=0")
    assert cli(*command)[0] == 0
    [path] = OUT.glob("*/result.json")
    path.write_text(path.read_text().replace(f'"{key}": {{', '"gone": {'))
    assert cli(*command)[0] == 0
    assert "gone" not in path.read_text()


def test_a_full_disk_is_one_line_and_keeps_the_old_report(cli, monkeypatch):
    write_run("model=naive", 0.5)
    before = tables()

    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    write_run("model=dlinear", 0.4)
    monkeypatch.setattr(os, "fsync", full)
    code, _, error = cli("report", OUT)
    assert (code, error.count("\n"), "No space left" in error) == (2, 1, True)
    assert tables(rebuild=False) == before
    code, _, error = cli("train", "model=naive", "dataset.rows=400", "jobs=0")
    *_plan, last = error.splitlines()
    assert (code, "Traceback" in error, "No space left" in last) == (1, False, True)
