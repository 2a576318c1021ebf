import json
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import TINY, use_model
from omegaconf import OmegaConf
from pytest import approx
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import varicast
from varicast.batch import DataShape
from varicast.inference.model import build_model


def scripted(*offsets):
    """One step per epoch, and a validation loss of offset² on flat data."""
    listed = ",".join(map(str, offsets))
    return [*use_model("Scripted"), f"+model.offsets=[{listed}]", "batch_size=1000"]


@pytest.fixture
def flat(frame_r):
    return frame_r.assign(a=1, b=2, c=3)


def test_a_run_leaves_its_folder():
    record = varicast.train([*TINY, "trainer.max_epochs=4"])
    folder = Path(record.pop("folder"))
    assert folder.parent == Path("multirun_outputs/default")
    assert folder.name.startswith("itransformer_demo_L24_T8_")
    names = {path.name for path in folder.iterdir() if not path.name.startswith("events.")}
    assert names == {
        "config.yaml",
        "best.ckpt",
        "forecast.png",
        "run.log",
        "result.json",
        "windows.npz",
    }
    assert json.loads((folder / "result.json").read_text()) == record
    assert (record["format"], record["status"], record["epochs"]) == (2, "ok", 4)
    assert record["train_steps"] == 4 * ((280 - 24 - 8 + 1) // 32)
    assert OmegaConf.load(folder / "config.yaml").model.d_model == 64

    stored = torch.load(folder / "best.ckpt", weights_only=True)
    assert (stored["format"], stored["freq"], stored["columns"][0]) == (2, "h", "v0")
    build_model(stored["model"], DataShape(**stored["shape"])).load_state_dict(stored["weights"])

    events = EventAccumulator(str(folder)).Reload()
    assert [event.value for event in events.Scalars("train/lr")] == approx(
        [1e-3, 1e-3, 5e-4, 2.5e-4]
    )
    assert min(event.value for event in events.Scalars("val/mse")) == approx(record["val"]["mse"])
    assert events.Tags()["images"] == ["forecast"]


def test_the_seed_decides_the_score():
    first, other, again = (
        varicast.train([*TINY, f"seed={seed}", f"name={name}"])["test"]
        for name, seed in enumerate((1, 2, 1))
    )
    assert first == again != other


def test_demo_beats_both_naive_forecasts_at_either_precision():
    seasonal = varicast.train("model=seasonal_naive")["test"]["mse"]
    full, half = (varicast.train(f"precision={p} trainer.max_epochs=2") for p in (32, "bf16"))
    assert full["test"]["mse"] < 0.7 * min(seasonal, full["naive"]["mse"])
    assert half["test"]["mse"] == approx(full["test"]["mse"], rel=0.01)
    assert half["test"]["mse"] != full["test"]["mse"]


def test_gradients_can_be_clipped_under_bf16():
    free, clipped = (
        varicast.train([*TINY, "precision=bf16", f"trainer.gradient_clip_val={x}"])
        for x in (0, 1e-9)
    )
    assert free["val"]["mse"] < clipped["val"]["mse"]


def test_early_stopping_goes_back_to_the_best_epoch(train_on, flat):
    record = train_on(flat, *scripted(3, 4, 2, 5, 4, 3, 1))
    assert (record["epochs"], record["best_epoch"]) == (6, 3)
    assert (record["val"]["mse"], record["test"]["mse"]) == (4, 4)


def test_held_off_epochs_are_neither_kept_nor_counted(train_on, flat):
    record = train_on(
        flat, *scripted(1, 5, 6, 3, 4, 2), "early_stopping.hold_off=3", "early_stopping.patience=1"
    )
    assert (record["epochs"], record["best_epoch"], record["test"]["mse"]) == (5, 4, 9)
    short = train_on(flat, *scripted(1, 5), "early_stopping.hold_off=3", "trainer.max_epochs=2")
    assert (short["best_epoch"], short["val"]["mse"], short["test"]["mse"]) == (None, 25, 25)
    assert "hold_off" in short["notes"][0]


def test_huber_loss_judges_validation(train_on, flat):
    record = train_on(flat, *scripted(3), "trainer.max_epochs=1", "loss=huber", "huber_delta=0.5")
    assert (record["val"]["loss"], record["val"]["mse"]) == approx((0.5 * (3 - 0.25), 9))


@pytest.mark.parametrize(
    ("schedule", "shares"),
    [
        ("schedule=decay first_epoch_share=0.04", [0.04, 1, 1, 1, 0.9, 0.81]),
        ("schedule=decay decay=0.5", [1, 1, 1, 1, 0.5, 0.25]),
        ("schedule=constant first_epoch_share=0.04", [0.04, 1, 1, 1, 1, 1]),
        ("schedule=one_cycle pct_start=0.5", [0.04, 0.52, 1, 0.75, 0.25, 4e-6]),
    ],
)
def test_schedules(train_on, flat, schedule, shares):
    options = [f"optimizer.{option}" for option in f"{schedule} lr=1".split()]
    record = train_on(flat, *scripted(6, 5, 4, 3, 2, 1), *options, "trainer.max_epochs=6")
    rates = [
        event.value for event in EventAccumulator(record["folder"]).Reload().Scalars("train/lr")
    ]
    assert rates == approx(shares, rel=1e-4)


def test_nan_is_never_the_best_score(train_on, flat):
    record = train_on(flat, *scripted(0.5**0.5, "nan", 0))
    assert (record["epochs"], record["best_epoch"]) == (2, 1)
    assert record["test"]["mse"] == approx(0.5)
    assert "epoch 2" in record["notes"][0]
    assert (
        torch.load(Path(record["folder"], "best.ckpt"), weights_only=True)["weights"]["steps"] == 1
    )


def test_a_run_of_only_nan_fails_without_a_score(cli):
    code, _, err = cli("train", *TINY, *scripted("nan", "nan"))
    assert (code, err.count("error:"), "Traceback" in err) == (1, 1, False)
    [folder] = Path("multirun_outputs/default").glob("naive*")
    record = json.loads((folder / "result.json").read_text())
    assert record["status"] == "failed"
    assert "nan" in record["error"]
    assert "test" not in record
    assert not (folder / "best.ckpt").exists()


def test_test_rows_cannot_steer_training(train_on, frame_r):
    small = ["model=itransformer", "model.d_model=16", "model.d_ff=16", "trainer.max_epochs=2"]
    before = train_on(frame_r, *small)
    frame_r.loc[160:, "a"] = -5
    after = train_on(frame_r, *small)
    assert after["val"] == before["val"]
    assert after["test"] != before["test"]


def test_predictions_can_be_asked_of_a_finished_run():
    record = varicast.train(TINY)
    folder = Path(record["folder"])
    assert not list(folder.glob("*.npy"))
    assert varicast.train([*TINY, "save_predictions=true"]) == record
    forecast, truth = np.load(folder / "pred.npy"), np.load(folder / "true.npy")
    assert forecast.shape == (73, 8, 6)
    assert ((forecast - truth) ** 2).mean() == approx(record["test"]["mse"], rel=1e-5)


def test_summary_sets_the_score_beside_the_naive_one(cli):
    code, out, err = cli("train", *TINY)
    assert (code, "Training on" in err, "Training on" in out) == (0, True, False)
    record = varicast.train(TINY)
    assert f"{record['test']['mse']:.6f}" in out
    assert f"{varicast.train([*TINY, 'model=naive'])['test']['mse']:.6f}" in out
    assert len(out.splitlines()) < 14


@pytest.mark.gpu
@pytest.mark.parametrize("precision", ["auto", 32])
def test_a_gpu_is_used_and_agrees_with_the_cpu(precision):
    common = [*TINY, "model.dropout=0", f"precision={precision}"]
    on_gpu, on_cpu = varicast.train(common), varicast.train([*common, "trainer.accelerator=cpu"])
    assert on_gpu["environment"]["device"] == "cuda:0"
    assert on_gpu["test"]["mse"] == approx(on_cpu["test"]["mse"], rel=0.02)


def test_smaller_batches_accumulate_to_the_same_update():
    run = [*TINY, "dataset.rows=410", "model.dropout=0", "precision=32"]  # 256 training windows
    whole = varicast.train(run)
    parts = varicast.train([*run, "batch_size=8", "trainer.accumulate_grad_batches=4"])
    assert parts["train_steps"] == whole["train_steps"] == 16
    assert parts["test"]["mse"] == approx(whole["test"]["mse"], rel=1e-4)


def test_the_validation_loss_weighs_every_value_alike(train_on, frame_r):
    frame_r["a"] = frame_r["a"] ** 2
    frame_r.loc[150:155, "b"] = None
    scores = train_on(frame_r, "batch_size=2")["val"]  # nine windows, in batches of eight and one
    assert scores["loss"] == approx(scores["mse"], rel=1e-5)
