"""Train from a checkout; the same as `varicast train`. See `python train.py --help`."""

import sys

import hydra
from omegaconf import DictConfig

from varicast.cli import main
from varicast.config.hydra_state import VERSION_BASE
from varicast.sweeps.task import run_job


@hydra.main(config_path="conf", config_name="config", **VERSION_BASE)
def train(cfg: DictConfig) -> float:
    """Run one job, whose stages are in `varicast.pipeline`, and return its validation MSE."""
    return run_job(cfg)


if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]], app=train))
