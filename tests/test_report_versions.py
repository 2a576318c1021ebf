"""Tables stay true when code and data change between runs."""

import importlib
import shutil
import sys
from pathlib import Path

import pytest
from helpers import TINY, Zero, write_run
from report_helpers import OUT, edit, tables

import varicast

ON_FILE = "dataset=csv dataset.path=load.csv model=naive seq_len=24 pred_len=4 jobs=0"


def on_file(overrides, test, checksum, path="/data/load.csv"):
    run = write_run(f"{ON_FILE} {overrides}", test, code=checksum)
    data = {"file": "load.csv", "checksum": checksum * 64, "as_published": False}
    return edit(run, code="", data=data | ({"path": path} if path else {}))


def notes():
    return (OUT / "results.md").read_text(encoding="utf-8")


@pytest.mark.parametrize("other", ["optimizer.lr=0.5", "pred_len=48", "dataset=etth1"])
def test_old_code_stands_nowhere_beside_new(other):
    write_run("model=naive", 0.3)
    write_run(f"model=dlinear {other}", 0.111, val=0.1, code="old")
    write_run("model=dlinear", 0.5, code="new")
    assert tables()["Test"][1:] == [["demo", "24", "0.500", "1.000", "**0.300**", "**0.600**"]]
    assert "0.111" not in notes()
    assert "1 finished run(s) are left out, because the model's code has changed" in notes()


def test_an_edited_class_supersedes_runs_with_other_callbacks(monkeypatch):
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    command = [*TINY, "model=naive", "model._target_=edited.Net", "output_dir=out", "jobs=0"]

    def train(offset, *overrides):
        Path("edited.py").write_text(
            "from helpers import Zero\nclass Net(Zero):\n"
            f"    def forward(self, batch): return super().forward(batch) + {offset}"
        )
        if offset != train.offset:
            monkeypatch.delitem(sys.modules, "edited", raising=False)
            importlib.invalidate_caches()
        train.offset = offset
        return varicast.train([*command, *overrides])

    train.offset = None
    train(0)
    train(0, "trainer.callbacks=[{_target_:helpers.Pause}]")
    assert len(tables()["Hyper-parameters:"][1:]) == 2
    new = train(5)
    found = tables()
    assert (list(found), found["Test"][1][2]) == (["Test"], f"{new['test']['mse']:.3f}")


def test_the_seeds_of_a_notebooks_class_stand_together(monkeypatch):
    notebook = type(sys)("notebook")
    notebook.Net = type("Net", (Zero,), {"__module__": "notebook"})
    monkeypatch.setitem(sys.modules, "notebook", notebook)
    model = ["model=naive", "model._target_=notebook.Net"]
    varicast.sweep([*TINY, *model, "seed=1,2", "output_dir=out", "jobs=0"])
    assert tables(rebuild=False)["Test"][1][-1] == "2"


def test_a_failure_of_new_code_hides_nothing():
    for seed in (1, 2):
        write_run(f"seed={seed}", seed / 10, code="old")
    write_run("seed=1", None, code="new")
    found = tables()
    assert found["Test"][1][2:] == ["0.150 ± 0.071", "0.300 ± 0.141", "2"]
    assert len(found["Failed"][1:]) == 1
    assert "Only failed runs have used the latest version of the model's code" in notes()
    write_run("seed=1", 0.7, code="newer")
    assert "Failed" not in tables()


def test_a_failure_on_a_changed_file_hides_nothing():
    on_file("seed=1", 0.2, "a")
    on_file("seed=2", None, "b")
    assert tables()["Test"][1] == ["load.csv", "4", "0.200", "0.400", "1 (1 failed)"]


def test_a_file_that_changed_during_a_sweep_leaves_a_true_count(cli):
    for seed, checksum in enumerate("aab"):
        on_file(f"seed={seed}", 0.1 + seed, checksum)
    assert tables()["Test"][1] == ["load.csv", "4", "2.100", "4.200", "1 (2 outdated)"]
    assert "3 finished, 0 failed. The tables leave out 2" in cli("report", OUT)[1]


def test_two_files_of_one_name_are_two_datasets(frame_r, monkeypatch):
    root = Path.cwd()
    for site, frame in (("north", frame_r), ("south", frame_r[:150])):
        (root / site).mkdir()
        monkeypatch.chdir(root / site)
        frame.to_csv("load.csv", index=False)
        varicast.train(f"{ON_FILE} output_dir=../out")
    # A copy is the same dataset, wherever it lies.
    monkeypatch.chdir(shutil.copytree(root / "south", root / "zcopy"))
    varicast.train(f"{ON_FILE} output_dir=../out seed=2")
    monkeypatch.chdir(root)
    rows = tables()["Test"][1:]
    assert [(row[0], row[-1]) for row in rows] == [("north/load.csv", "1"), ("zcopy/load.csv", "2")]


def test_format_1_does_not_say_where_a_file_was():
    on_file("", 0.1, "a", path=None)
    on_file("", 0.2, "b", path=None)
    assert [row[0] for row in tables()["Test"][1:]] == ["load.csv (aaaaaa)", "load.csv (bbbbbb)"]
