"""Generated data, for demos, tests and measurements at any size."""

import math

import numpy as np
import pandas as pd

from varicast.config.schema import SyntheticConfig, TutorialConfig
from varicast.io.panel import Panel

_CHAIN = 4


def lagged_seasons(config: SyntheticConfig) -> Panel:
    """Chains of four variates, each repeating the one before it `lag` rows later.

    A chain's signal is a cycle of `period` rows, one seven times as long and a slow random drift.
    The drift cannot be told from a variate's own past, so a model gains by reading the others.
    """
    rng = np.random.default_rng(config.seed)
    chains = math.ceil(config.variates / _CHAIN)
    lead = (_CHAIN - 1) * config.lag
    steps = np.arange(config.rows + lead)[:, None]

    def cycle(length: int) -> np.ndarray:
        return np.sin(2 * np.pi * (steps / length + rng.uniform(size=chains)))

    shocks = pd.DataFrame(rng.normal(size=(len(steps), chains)))
    drift = 3 * shocks.ewm(alpha=0.05).mean().to_numpy()
    signals = cycle(config.period) + 0.5 * cycle(7 * config.period) + drift

    values = np.empty((config.rows, config.variates), order="F")
    for variate in range(config.variates):
        chain, place = divmod(variate, _CHAIN)
        start = lead - place * config.lag
        noisy = signals[start : start + config.rows, chain] + rng.normal(
            0, config.noise, config.rows
        )
        values[:, variate] = rng.uniform(10, 100) + rng.uniform(1, 5) * noisy

    times = (
        pd.date_range("2020-01-01", periods=config.rows, freq=config.freq) if config.freq else None
    )
    return Panel(values, tuple(f"v{variate}" for variate in range(config.variates)), times)


def tutorial_weather(config: TutorialConfig) -> Panel:
    """Four noisy sine waves, named after weather readings."""
    t = np.arange(config.rows) / 10
    waves = {
        "temperature": (20 + 10 * np.sin(t / 5), 0.5),
        "pressure": (1013 + 5 * np.sin(t / 20), 0.3),
        "humidity": (60 + 15 * np.cos(t / 8), 1.0),
        "wind speed": (5 + 2 * np.sin(t / 3), 0.8),
    }
    rng = np.random.default_rng(config.seed)
    values = np.stack([rng.normal(wave, noise) for wave, noise in waves.values()], axis=1)
    return Panel(values, tuple(waves), None)
