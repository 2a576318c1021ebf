"""What a scheduled job relies on: the two streams, JSON, and an output folder as RUN."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

import varicast
from varicast import Forecaster, UserError

NAIVE = ["model=naive", "seq_len=24", "pred_len=12", "logger=none", "output_dir=out"]


def served(folder="out"):
    return str(Forecaster.load(folder).checkpoint.path.parent)


def test_an_output_folder_means_its_newest_finished_run(frame_r, cli):
    older, newer = (varicast.train(NAIVE, data=frame_r[:rows])["folder"] for rows in (150, 200))
    assert served() == newer
    assert Forecaster.load("out").predict().a[0] == 199

    def copy(name, **changes):
        path = shutil.copytree(newer, Path("out", name)) / "result.json"
        later = {"finished": "2999-01-01T00:00:00.000+00:00", "id": name}
        path.write_text(json.dumps(json.loads(path.read_text()) | later | changes))
        return path

    copy("member", role="member", model="other")
    copy("trial", role="trial")
    copy("failed", status="failed", error="made to fail", pred_len=5)
    copy("killed").unlink()
    copy("emptied").with_name("best.ckpt").unlink()
    assert served() == newer
    shutil.rmtree(newer)
    assert served() == older

    copy_of_older = shutil.copytree(older, Path("out/other")) / "result.json"
    record = json.loads(copy_of_older.read_text())
    elsewhere = {"data": record["data"] | {"path": "/b.csv", "checksum": "b"}, "first_rows": "b"}
    for change in ({"model": "dlinear"}, {"pred_len": 6}, elsewhere):
        copy_of_older.write_text(json.dumps(record | {"id": "other"} | change))
        code, out, err = cli("forecast", "out")
        assert (code, out, "mixes" in err, str(Path("out/other")) in err) == (2, "", True, True)
    Path("empty").mkdir()
    with pytest.raises(UserError, match="no finished run"):
        served("empty")


def test_json_is_all_that_standard_output_holds(frame_r, cli):
    frame = frame_r.assign(date=frame_r.date.dt.tz_localize("Europe/Berlin"), a=frame_r.a / 7)
    record = varicast.train(NAIVE, data=frame)
    code, out, err = cli("forecast", "out", "--json", "--level", "80", "--out", "next.json")
    rows = json.loads(out)
    assert (code, record["folder"] in err, len(rows)) == (0, True, 12)
    assert rows == json.loads(Path("next.json").read_text())
    assert (rows[0]["date"], rows[0]["a"]) == ("2024-01-09T08:00:00+01:00", 199 / 7)
    assert list(pd.read_json("next.json"))[:4] == ["date", "a", "a_lo80", "a_hi80"]
    scores = json.loads(cli("evaluate", "out", "--json", "--out", "all.json")[1])
    assert scores["test"]["mse"] == pytest.approx(record["test"]["mse"])
    assert [row["target"] for row in scores["by_series"]] == ["a", "b", "c"]
    assert len(pd.read_json("all.json")) == 12 * record["test"]["windows"]
    assert cli("evaluate", "out", "--out", "all.json")[0] == 0  # it replaces its earlier output
    for other in ("next.json", Path(record["folder"], "result.json")):
        assert "--force" in cli("evaluate", "out", "--out", other)[2]


def test_a_sweep_names_its_best_run_on_validation(cli):
    grid = ["model=naive,seasonal_naive", "pred_len=8", "dataset.rows=400", "seq_len=24"]
    out = cli("train", "-m", *grid, "jobs=0", "logger=none")[1]
    [best] = (line for line in out.splitlines() if line.startswith("Best on validation"))
    assert Path(best.rpartition(": ")[2]).name.startswith("seasonal_naive_")
    assert "to train" not in out
