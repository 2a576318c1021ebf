import json
from pathlib import Path
from tempfile import TemporaryFile

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import ODD_NAME, TINY
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch.testing import assert_close

import varicast
from varicast.analysis import representations
from varicast.analysis.lags import strongest_lags
from varicast.analysis.similarity import cka, correlations, off_diagonal_correlation


def linear_cka(x, y):
    return cka(x.double() @ x.double().T, y.double() @ y.double().T)


def test_cka_on_known_cases():
    torch.manual_seed(0)
    x, rotation = torch.randn(50, 8), torch.linalg.qr(torch.randn(8, 8)).Q
    assert linear_cka(x, 3 * x @ rotation + 100) == pytest.approx(1)
    a, b = torch.tensor([[1.0, -1, 1, -1], [1, 1, -1, -1]])[..., None]  # centred and orthogonal
    assert linear_cka(a, b) == 0
    assert linear_cka(a, a + b) == pytest.approx(0.5)  # of single columns, r squared
    assert linear_cka(a, torch.cat([a, b], 1)) == pytest.approx(0.5**0.5)


def test_a_gram_matrix_is_the_same_in_pieces(monkeypatch):
    monkeypatch.setattr(representations, "_VALUES_AT_ONCE", 20)
    x = torch.randn(11, 6)
    with TemporaryFile() as file:
        file.write(x.numpy().tobytes())
        assert_close(representations.gram(file, 11), x.double() @ x.double().T)


def test_correlations_and_their_similarity():
    found = correlations(torch.tensor([[1, 2, 3], [6, 4, 2], [1, 3, 2], [0.1, 0.1, 0.1]]))
    assert found[0].tolist() == pytest.approx([1, -1, 0.5, 0])
    assert found[3].tolist() == pytest.approx([0] * 4)
    assert off_diagonal_correlation(found, 5 * found + 2 + 9 * torch.eye(4)) == pytest.approx(1)
    upper = torch.tensor([[0.0, 1, 2], [0, 0, 3], [0, 0, 0]])
    assert off_diagonal_correlation(upper, upper.T) == pytest.approx(-0.75)


def test_a_planted_lag_is_found():
    walk = torch.randn(507, generator=torch.Generator().manual_seed(0)).cumsum(0)
    lags, peak = strongest_lags(torch.stack([walk[7:], -walk[:-7]]), 12)
    assert lags.tolist() == [[0, 7], [-7, 0]]
    assert peak[0, 1] < -0.95


def test_analyze_writes_pictures_and_numbers(cli):
    runs = [
        varicast.train([*TINY, "dataset.noise=0.05", f"inverted={form}"])
        for form in ("true", "false")
    ]
    code, _, err = cli("analyze", *(run["folder"] for run in runs))
    assert (code, "no attention: the model has no attention between variates" in err) == (0, True)
    folder = Path(runs[0]["folder"], "analysis")
    found = json.loads((folder / "analysis.json").read_bytes())
    assert found["errors"]["mse"] == pytest.approx(runs[0]["test"]["mse"], rel=1e-5)
    for name in ("step", "variate"):
        by_part = pd.read_csv(folder / f"error_by_{name}.csv")
        assert by_part["mae"].mean() == pytest.approx(runs[0]["test"]["mae"], rel=1e-5)
    best, median, worst = (found["forecasts"][name]["mse"] for name in ("best", "median", "worst"))
    assert best < median < worst
    lags = pd.read_csv(folder / "lags.csv").set_index(["leader", "follower"])["lag"]
    assert (lags["v0", "v1"], lags["v0", "v2"]) == (6, 12)  # as the data was generated
    assert pd.read_csv(folder / "attention_past.csv")["v0"][0] == 1
    events = EventAccumulator(str(folder)).Reload()
    pictures = {f"analysis/{path.stem}" for path in folder.glob("*.png")}
    assert set(events.Tags()["images"]) == pictures
    assert len(pictures) == 4
    assert events.Scalars("cka/cka")[0].value == pytest.approx(found["cka"]["cka"])
    across = pd.read_csv(folder.parents[1] / "cka.csv")
    assert across["variant"].tolist() == ["itransformer", "transformer"]
    assert across["cka"].between(0, 1).all()


def test_jtfts_frequencies_lie_on_the_datas(train_on, cli):
    frame = pd.DataFrame({"x": np.sin(2 * np.pi * np.arange(600) / 16)})
    run = train_on(frame, "model=jtft", "seq_len=64", "model.n_freq=2", "trainer.max_steps=1")
    assert cli("analyze", run["folder"])[0] == 0
    folder = Path(run["folder"], "analysis")
    learned = json.loads((folder / "analysis.json").read_bytes())["frequencies"]["cycles_per_step"]
    assert learned == pytest.approx([0, 1 / 16], abs=0.01)
    spectrum = pd.read_csv(folder / "spectrum.csv").set_index("cycles_per_step")["amplitude"]
    assert (spectrum.idxmax(), spectrum.max()) == (1 / 16, pytest.approx(2**0.5, abs=1e-3))


def test_odd_names_gaps_and_a_single_target(frame_r, train_on, cli):
    frame = frame_r.rename(columns={"a": ODD_NAME, "c": "$x^$"}).assign(flat=1.0)
    frame.loc[165:180, "b"] = np.nan
    run = train_on(
        frame, "model=itransformer", "model.d_model=8", "dataset.target=b", "trainer.max_epochs=1"
    )
    assert cli("analyze", run["folder"])[0] == 0
    folder = Path(run["folder"], "analysis")
    assert pd.read_csv(folder / "attention_last.csv")["variate"][0] == f"'{ODD_NAME}"
    assert "NaN" not in (folder / "analysis.json").read_text()


def test_many_variates_keep_their_names(cli):
    run = varicast.train([*TINY, "dataset.variates=30", "trainer.max_steps=1"])
    assert cli("analyze", run["folder"])[0] == 0
    past = pd.read_csv(Path(run["folder"], "analysis/attention_past.csv"), index_col="variate")
    assert list(past) == list(past.index) == [f"v{n}" for n in range(30)]


def test_what_is_not_a_run(cli):
    code, _, error = cli("analyze", "nowhere")
    assert (code, "not the folder of a finished run" in error) == (2, True)
