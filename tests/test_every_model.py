"""What holds for any model. A new file in conf/model is picked up by itself."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import OWN_MODELS, TINY, make_model, random_batch, settings, split_dataset
from torch.testing import assert_close

import varicast
from varicast.batch import DataShape
from varicast.inference.checkpoint import Checkpoint
from varicast.inference.model import build_model, forecast_targets
from varicast.layers.fast import fast_layers
from varicast.layers.kernels.exact import DotProductAttention

ATTENTIONS = ("flash", "probsparse", "lsh", "flow")
NAMES = [name for name in OWN_MODELS if name != "reconstruction"]
MODELS = [
    *(f"model={name}" for name in NAMES),
    *(f"inverted={form} attention={kind}" for form in ("true", "false") for kind in ATTENTIONS),
    "inverted=false attention=probsparse model.head_merge=legacy model.use_norm=true",
    "inverted=false model.embed=fixed",
    "inverted=false model.embed=learned dataset.calendar=min",
    "ablation=replace_temporal_attn",
    "ablation=replace_variate_ffn",
    "ablation=replace_both_ffn",
    "ablation=wo_variate_attn",
    "ablation=wo_temporal_ffn",
    *(f"model=jtft ablation={name}" for name in ("tdr", "fdr", "jtfr")),
    "model=jtft model.trend=true",
    "model=dlinear model.individual=true",
    "model=scinet model.stacks=2",
    "model=timemixer model.independent=false model.use_norm=false",
]
SHAPE = DataShape(variates=3, seq_len=24, pred_len=12, calendar=("a", "b", "c", "d"), period=6)


@pytest.fixture(params=MODELS)
def overrides(request):
    return request.param.split()


def test_windows_do_not_see_each_other(overrides, frame_r):
    rng = np.random.default_rng(0)
    frame_r[["a", "b", "c"]] += rng.normal(0, 20, (200, 3))
    other = frame_r.copy()
    other.loc[160:, ["a", "b", "c"]] = rng.normal(0, 20, (40, 3))
    forecasts = []
    for frame, batch_size in ((frame_r, 1), (frame_r, 29), (other, 29)):
        frame.to_csv("r.csv", index=False)
        file = [
            "dataset=csv",
            "dataset.path=r.csv",
            "dataset.calendar=h",
            "seq_len=24",
            "pred_len=12",
        ]
        data = split_dataset(*file, *overrides, f"batch_size={batch_size}")
        batch, _ = next(iter(data.test.batches()))
        forecasts.append(make_model(data.shape, *overrides)(batch)[0])
    assert_close(forecasts[1:], [forecasts[0]] * 2, atol=1e-5, rtol=0)


def test_a_saved_model_gives_the_same_forecasts(overrides):
    run = [
        *overrides,
        *TINY,
        "trainer.max_epochs=1",
        "trainer.limit_train_batches=2",
        "features=MS",
    ]
    record = varicast.train([*run, "save_predictions=true"])  # made from the checkpoint
    folder = Path(record["folder"])
    error = np.load(folder / "pred.npy") - np.load(folder / "true.npy")
    assert error.shape == (73, 8, 1)
    assert np.square(error).mean() == pytest.approx(record["test"]["mse"], rel=1e-5)
    assert (
        sum(p.numel() for p in Checkpoint.load(folder / "best.ckpt").model.parameters())
        == record["params"]
    )


@pytest.mark.parametrize("device", ["meta", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_no_tensor_is_made_on_the_wrong_device(overrides, device):
    model, batch = make_model(SHAPE, *overrides).to(device), random_batch(SHAPE, device=device)
    if device == "meta" and model.shapes_follow_values:
        pytest.skip("meta tensors have no values")
    for training in (False, True):
        forecast = model.train(training)(batch)
        assert (forecast.shape, forecast.device.type) == ((4, 12, 3), device)
        if training and forecast.requires_grad:
            forecast.sum().backward()
            assert all(weight.grad is not None for weight in model.parameters())


def test_fast_layers_give_the_stock_forecasts_and_gradients(overrides, monkeypatch):
    monkeypatch.setattr("varicast.layers.fast.linear._MIN_WORK", 1)
    model, batch = make_model(SHAPE, *overrides).train(), random_batch(SHAPE)
    for layer in model.modules():  # their masks differ
        if isinstance(layer, torch.nn.Dropout | DotProductAttention):
            layer.eval()

    def step():
        torch.manual_seed(0)
        forecast, weights = model(batch), list(model.parameters())
        return forecast, weights and torch.autograd.grad(forecast.square().mean(), weights)

    with fast_layers(model):
        fast = step()
    assert_close(fast, step(), atol=1e-4, rtol=1e-3)


def test_fits_one_small_batch(overrides):
    model = make_model(SHAPE, *overrides).train()
    batch, truth = (
        random_batch(SHAPE, windows=2),
        torch.randn(2, 1, 3) + torch.linspace(-1, 1, 12)[:, None],
    )
    if not list(model.parameters()):
        pytest.skip("nothing to fit")
    optimizer = torch.optim.Adam(model.parameters(), 3e-3, fused=True)
    for _ in range(300):
        loss = (model(batch) - truth).square().mean()
        if loss < 0.1 * truth.var():
            return
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    pytest.fail(f"the loss stayed at {loss}")


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(
    "shape",
    [DataShape(1, 16, 1), DataShape(2, 34, 45), DataShape(5, 50, 7, ("a",), targets=(1, 3))],
)
def test_odd_shapes_under_bf16(name, shape):
    model, batch = make_model(shape, f"model={name}").train(), random_batch(shape, windows=2)
    with torch.autocast("cpu", torch.bfloat16), fast_layers(model):
        forecast = forecast_targets(model, shape, batch)
    assert forecast.shape == (2, shape.pred_len, len(shape.scored))
    if forecast.requires_grad:
        forecast.sum().backward()
    assert all(x.isfinite().all() for x in [forecast, *(w.grad for w in model.parameters())])


@pytest.mark.slow
def test_bf16_on_a_cpu_without_it():
    avx2 = os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2", "ATEN_CPU_CAPABILITY": "avx2"}
    tests = f"{__file__}::test_odd_shapes_under_bf16"
    subprocess.run([sys.executable, "-m", "pytest", "-q", tests], env=avx2, check=True)


@pytest.mark.parametrize("name", NAMES)
def test_one_window_in_fp32_at_a_width_for_onednn(name):
    shape, config = DataShape(2, 64, 64, ("a",)), settings(f"model={name}").model
    wide = {key: 64 for key in ("d_model", "d_ff") if key in config}
    model = build_model(config | wide, shape).train()
    with fast_layers(model):
        forecast = model(random_batch(shape, windows=1))
    if forecast.requires_grad:
        forecast.sum().backward()
    assert all(x.isfinite().all() for x in [forecast, *(w.grad for w in model.parameters())])
