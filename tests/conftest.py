import gc
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import varicast
from varicast.cli import main
from varicast.io import download


def pytest_configure():
    if "PYTEST_XDIST_WORKER" in os.environ:  # the workers already have a core each
        torch.set_num_threads(1)


def pytest_collection_finish():
    gc.freeze()  # or every full collection would walk through torch and Lightning


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """Each test works in a folder of its own, and may download from this machine only."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.setenv("COLUMNS", "160")
    split = download.urlsplit

    def loopback_only(url):
        assert split(url).hostname == "127.0.0.1", f"a test tried to download {url}"
        return split(url)

    monkeypatch.setattr(download, "urlsplit", loopback_only)


@pytest.fixture
def real_file():
    """The path of a real data file; the test is skipped without it."""

    def find(name):
        path = Path(os.environ.get("VARICAST_DATA_DIR", ""), name)
        if not path.is_file():
            pytest.skip(f"{name} is not in VARICAST_DATA_DIR")
        return path

    return find


@pytest.fixture(scope="session")
def tiny_chronos(tmp_path_factory):
    """The folder of a Chronos-2 with random weights."""
    from chronos.chronos2 import Chronos2CoreConfig, Chronos2Model

    patches = dict.fromkeys(("input_patch_size", "input_patch_stride", "output_patch_size"), 16)
    own = {"context_length": 512, "quantiles": [n / 10 for n in range(1, 10)], **patches}
    own |= {"use_reg_token": True, "use_arcsinh": True, "max_output_patches": 2}
    sizes = {"d_model": 16, "d_kv": 8, "d_ff": 16, "num_layers": 1, "num_heads": 2}
    config = Chronos2CoreConfig(
        **sizes,
        initializer_factor=0.5,
        chronos_config=own,
        chronos_pipeline_class="Chronos2Pipeline",
    )
    folder = tmp_path_factory.mktemp("chronos")
    with torch.random.fork_rng():
        torch.manual_seed(0)
        Chronos2Model(config).save_pretrained(folder)
    return folder


@pytest.fixture
def frame_r():
    """200 hourly rows of three straight lines."""
    i = np.arange(200)
    dates = pd.date_range("2024-01-01", periods=200, freq="h")
    return pd.DataFrame({"date": dates, "a": i, "b": 1000 + 10 * i, "c": -2 * i})


@pytest.fixture
def train_on():
    """Train on a frame: by default the naive model, at look-back 24 and horizon 12."""

    def train(frame, *overrides):
        frame.to_csv("data.csv", index=False)
        common = [
            "dataset=csv",
            "dataset.path=data.csv",
            "model=naive",
            "seq_len=24",
            "pred_len=12",
        ]
        return varicast.train([*common, *overrides])

    return train


@pytest.fixture
def cli(capfd):
    """Run the command in this process; returns its exit code, output and errors."""

    def run(*argv):
        code = main([str(arg) for arg in argv])
        return code, *capfd.readouterr()

    return run
