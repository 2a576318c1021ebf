"""The papers' way of training: eager fp32, torch's stock layers and a per-sample DataLoader.

The architectures are varicast's without its fast layers. They keep its one projection for
queries, keys and values, and its ProbSparse and LSH, so this loop is quicker than the papers' own.
"""

import argparse
import time

import numpy as np
import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset

from varicast.batch import Batch, DataShape
from varicast.config.composer import Composer
from varicast.data import calendar
from varicast.data.roles import assign_roles
from varicast.data.sources import load
from varicast.data.splits import make_splits
from varicast.inference.model import build_model
from varicast.layers.kernels.exact import FullAttention

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def settings_of(overrides):
    return Composer.open().jobs(overrides)[0].settings


class StockAttention(nn.Module):
    def __init__(self, kernel):
        super().__init__()
        self.dropout, self.causal = nn.Dropout(kernel.dropout), kernel.causal

    def forward(self, queries, keys, values):
        scores = queries @ keys.mT * queries.shape[-1] ** -0.5
        if self.causal:
            scores = scores + torch.full_like(scores[0, 0], -torch.inf).triu(1)
        return self.dropout(scores.softmax(-1)) @ values


def with_plain_attention(module):
    for name, child in module.named_children():
        if isinstance(child, FullAttention):
            setattr(module, name, StockAttention(child.attend))
        else:
            with_plain_attention(child)
    return module


class Windows(Dataset):
    def __init__(self, values, dates, origins, shape: DataShape):
        self.values, self.dates, self.origins, self.shape = values, dates, origins, shape

    def __len__(self):
        return len(self.origins)

    def __getitem__(self, index):
        origin = self.origins[index]
        past = slice(origin - self.shape.seq_len, origin)
        future = slice(origin, origin + self.shape.pred_len)
        return self.values[past], self.dates[past], self.dates[future], self.values[future]


class PlainLoop:
    def __init__(self, overrides, tests_every_epoch=False):
        """The papers' code `tests_every_epoch`, and one window at a time."""
        self.tests_every_epoch = tests_every_epoch
        self.settings = settings = settings_of(overrides)
        series = load(settings.dataset, settings.data_folder).series
        series, [end], shape, _ = assign_roles(series, settings)
        splits = make_splits(end, settings.dataset, shape.seq_len, shape.pred_len)
        train = series.values[: splits["train"].stops[0]]
        values = (series.values - train.mean(0)) / train.std(0)
        dates = calendar.features(series.clock, shape.calendar)
        self.loaders = {
            name: DataLoader(
                Windows(values, dates, split.origins, shape),
                1 if name == "test" and tests_every_epoch else settings.batch_size,
                shuffle=name == "train",
                drop_last=name == "train",
            )
            for name, split in splits.items()
        }
        self.model = with_plain_attention(build_model(settings.model, shape)).to(DEVICE)
        self.optimizer = torch.optim.Adam(self.model.parameters(), settings.optimizer.lr)

    def loss(self, sample):
        past, *dates, truth = (part.float().to(DEVICE) for part in sample)
        rows = past.new_zeros(len(past), dtype=torch.long)  # their values cost no time
        batch = Batch(past, *dates, past.new_zeros(len(past), 1, 0), rows, rows)
        return nn.functional.mse_loss(self.model(batch), truth)

    def epoch(self):
        """Yields the time at which each step starts."""
        self.model.train()
        for sample in self.loaders["train"]:
            yield time.perf_counter()
            self.optimizer.zero_grad()
            loss = self.loss(sample)
            loss.item()
            loss.backward()
            self.optimizer.step()

    @torch.no_grad()
    def score(self, split):
        self.model.eval()
        return np.mean([self.loss(sample).item() for sample in self.loaders[split]])

    def run(self):
        for _ in range(self.settings.trainer["max_epochs"]):
            list(self.epoch())
            self.score("val")
            if self.tests_every_epoch:
                self.score("test")
        return self.score("test")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("overrides", nargs="*")
    parser.add_argument("--tests-every-epoch", action="store_true")
    print(PlainLoop(**vars(parser.parse_args())).run())
