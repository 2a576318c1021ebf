import os
import subprocess
import sys
import time
from pathlib import Path

import psutil
import torch
from pytorch_lightning import Callback
from torch import nn

from varicast.batch import Batch, DataShape, Prediction
from varicast.config.composer import Composer
from varicast.data.dataset import SplitDataset
from varicast.data.module import ForecastData
from varicast.data.sources import load
from varicast.inference.model import build_model
from varicast.runs.folder import RunFolder
from varicast.runs.identity import Identity

ROOT = Path(__file__).parents[1]
COMPOSER = Composer.open()
# Those that stand on another library, or on other models, have tests of their own.
_APART = ("tslib", "chronos", "ets", "theta", "lightgbm", "auto", "auto_local")
OWN_MODELS = [name for name in COMPOSER.options("model") if name not in _APART]
TINY = ["dataset.rows=400", "seq_len=24", "pred_len=8", "trainer.max_epochs=2"]


def settings(*overrides):
    return COMPOSER.jobs(overrides)[0].settings


def split_dataset(*overrides):
    config = settings(*overrides)
    return SplitDataset(load(config.dataset, config.data_folder), config)


def data_module(*overrides):
    return ForecastData(split_dataset(*overrides), settings(*overrides))


def make_model(shape, *overrides, seed=0):
    torch.manual_seed(seed)
    return build_model(settings(*overrides).model, shape).eval()


def count_parameters(config, variates, calendar=4, targets=None):
    lengths = config.seq_len, config.pred_len
    shape = DataShape(variates, *lengths, ("x",) * calendar, config.dataset.period, targets)
    with torch.device("meta"):
        return sum(weight.numel() for weight in build_model(config.model, shape).parameters())


def stock_layer(block, d_model, n_heads, d_ff, activation):
    """torch's own encoder or decoder layer, with the weights of a newly built `block`."""
    kind = nn.TransformerDecoderLayer if block.read else nn.TransformerEncoderLayer
    stock = kind(d_model, n_heads, d_ff, 0, activation, batch_first=True)
    stock.linear1, _, _, stock.linear2 = block.transform.branch
    for slot, name in ((block.mix, "self_attn"), (block.read, "multihead_attn")):
        if slot:
            *projections, merge = (m for m in slot.branch.children() if isinstance(m, nn.Linear))
            attention = getattr(stock, name)
            attention.in_proj_weight.data = torch.cat([m.weight for m in projections])
            attention.in_proj_bias.data = torch.cat([m.bias for m in projections])
            attention.out_proj = merge
    return stock


def random_batch(shape, windows=4, device="cpu"):
    def values(*size):
        return torch.randn(windows, *size).to(device)

    return Batch(
        past=values(shape.seq_len, shape.variates),
        past_calendar=values(shape.seq_len, len(shape.calendar)).clamp(-0.5, 0.5),
        future_calendar=values(shape.pred_len, len(shape.calendar)).clamp(-0.5, 0.5),
        covariates=values(shape.seq_len + shape.pred_len, shape.covariates),
        position=torch.arange(windows).to(device) + shape.seq_len,
        tick=torch.arange(windows).to(device) + 1000,
        observed=torch.ones(windows, shape.seq_len, shape.variates, dtype=torch.bool).to(device),
        series=torch.zeros(windows, dtype=torch.long).to(device),
        static=torch.zeros(windows, len(shape.static)).to(device),
    )


def use_model(name):
    """Overrides that select a model of this file."""
    return ["model=naive", f"model._target_=helpers.{name}"]


class Zero(nn.Module):
    def __init__(self, shape):
        super().__init__()
        self.pred_len = shape.pred_len

    def forward(self, batch):
        return batch.past.new_zeros(len(batch.past), self.pred_len, batch.past.shape[-1])


class Scripted(Zero):
    """Answers, in evaluation, the last value plus `offsets[n]` after n + 1 training steps."""

    def __init__(self, shape, offsets: list[float]):
        super().__init__(shape)
        self.offsets = offsets
        self.weight = nn.Parameter(torch.zeros(()))
        self.register_buffer("steps", torch.zeros((), dtype=torch.long))

    def forward(self, batch):
        if self.training:
            self.steps += 1
            return super().forward(batch) + self.weight
        return super().forward(batch) + batch.past[:, -1:] + self.offsets[self.steps - 1]


class Offset(Zero):
    def __init__(self, shape):
        super().__init__(shape)
        self.offset = nn.Parameter(torch.ones(()))

    def forward(self, batch):
        return super().forward(batch) + self.offset


class Counting(Offset):
    def __init__(self, shape):
        super().__init__(shape)
        self.register_buffer("steps", torch.zeros((), dtype=torch.long))

    def forward(self, batch):
        self.steps += self.training
        return super().forward(batch)


class MeanOfRows(Zero):
    def __init__(self, shape):
        super().__init__(shape)
        self.register_buffer("mean", torch.zeros(shape.variates))

    def estimate(self, rows, ticks):
        self.mean.copy_(rows.nanmean(0))

    def forward(self, batch):
        return super().forward(batch) + self.mean


class FarBelow(Zero):
    def forward(self, batch):
        return super().forward(batch) - 9


class LastCovariate(Zero):
    uses_covariates = True

    def forward(self, batch):
        return batch.covariates[:, -self.pred_len :, -1:]


class Bands(Zero):
    quantile_levels = (0.1, 0.9)

    def __init__(self, shape):
        super().__init__(shape)
        self.bounds = nn.Parameter(torch.tensor([1.0, -1.0]))
        self.spare = nn.Parameter(torch.zeros(()))

    def forward(self, batch):
        point = super().forward(batch)
        return Prediction(point, point + self.bounds.view(2, 1, 1, 1), 3 * self.spare)


class OneStepOnly(Zero):
    def forward(self, batch):
        return batch.past[:, -1:]


class TellsItsProcess(Zero):
    def forward(self, batch):
        Path(f"process-{os.getpid()}").touch()
        return super().forward(batch)


class AppendsARow(Zero):
    def estimate(self, rows, ticks):
        with Path("data.csv").open("a") as file:
            file.write("2024-01-09 08:00:00,1,2,3\n")


class Greedy(nn.Module):
    """Runs out of memory on more than `most` training windows."""

    def __init__(self, shape, most: int = 1000, batch_norm: bool = False):
        super().__init__()
        self.most = most
        self.norm = nn.BatchNorm1d(shape.variates) if batch_norm else nn.Identity()
        self.layer = nn.Linear(shape.seq_len, shape.pred_len)

    def forward(self, batch):
        if self.training and not batch.past.is_meta and len(batch.past) > self.most:
            raise torch.OutOfMemoryError("made to run out")
        return self.layer(self.norm(batch.past.mT)).mT


class Faulty(Zero):
    """Scores an MSE of 0.2 + seed / 10 on flat data, unless a file `fault-SEED` says to fail."""

    def __init__(self, shape):
        super().__init__(shape)
        self.seed = torch.initial_seed()

    def forward(self, batch):
        if (fault := Path(f"fault-{self.seed}")).exists():
            if fault.read_text() == "kill":
                psutil.Process().kill()
            raise RuntimeError("made to fail")
        return super().forward(batch) + (0.2 + self.seed / 10) ** 0.5


class Pause(Callback):
    """Waits in the middle of an epoch for as long as a file `pause-SEED-EPOCH` exists.

    A file that says "interrupt" acts as Ctrl-C instead.
    """

    def on_train_batch_end(self, trainer, module, *_):
        flag = Path(f"pause-{module.settings.seed}-{trainer.current_epoch}")
        while flag.exists():
            if flag.read_text() == "interrupt":
                flag.unlink()
                raise KeyboardInterrupt
            Path(f"at-{flag}").touch()
            time.sleep(0.05)


class NeverWait(Callback):
    """Makes it an error for the host to wait for a CUDA device, from an epoch's second step on."""

    def on_train_batch_end(self, trainer, *_):
        torch.cuda.set_sync_debug_mode("default" if trainer.is_last_batch else "error")

    def on_exception(self, *_):
        torch.cuda.set_sync_debug_mode("default")


PAUSABLE = "trainer.callbacks=[{_target_:helpers.Pause}]"


def start(*argv, **options):
    """Start `train.py` as a user would, with this folder's models in reach."""
    path = os.pathsep.join(filter(None, [str(ROOT / "tests"), os.environ.get("PYTHONPATH")]))
    environment = os.environ | {"PYTHONPATH": path}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return psutil.Popen(
        [sys.executable, ROOT / "train.py", *argv], env=environment, **pipes, **options
    )


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.05)


def snapshot(folder):
    return {path: (path.stat().st_mtime_ns, path.read_bytes()) for path in Path(folder).iterdir()}


ODD_NAME = "=a_b&c%d$e#f{g}~h^i\\j|<script>alert(1)</script> é温度"


def write_run(overrides, test, val=0.5, code="", name=None, windows=9):
    """Record a run in `out` without training it. `test=None` makes it a failed one."""
    config = settings(*overrides.split())
    if name:
        choices = config.choices.model_copy(update={"dataset": name, "model": name})
        config = config.model_copy(update={"choices": choices})
    identity = Identity.of(config, None, True, code)
    folder = RunFolder(Path("out", f"run-{identity.id}"))
    folder.path.mkdir(parents=True)
    if test is None:
        return folder.write(folder.record(config, identity, "failed", error="made to fail"))
    scores = {
        "val": {"mse": val, "mae": val, "windows": windows},
        "test": {"mse": test, "mae": 2 * test},
    }
    return folder.write(folder.record(config, identity, "ok", **scores))
