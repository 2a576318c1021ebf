"""Bring what earlier releases stored to today's format. Nothing here imports torch."""

from collections.abc import Callable, Mapping
from fractions import Fraction
from pathlib import Path
from typing import Any

from varicast.errors import UserError

Stored = dict[str, Any]
Steps = Mapping[int, Callable[[Stored], Stored]]
"""By format, the function that makes the next one of it."""

MOVED_TARGETS = {
    "varicast.models.naive.SeasonalNaive": "varicast.models.seasonal_naive.SeasonalNaive",
}
"""The old dotted path of a model or a part, to today's."""
ADDED_OPTIONS: dict[str, Stored] = {
    "varicast.models.itransformer_plus.ITransformerPlus": {"step_heads": 0, "linear": False},
}
"""By today's `_target_`: the options that it has gained, at the values that act as before."""


def migrate(stored: Stored, steps: Steps, path: Path) -> Stored:
    """Apply the `steps` from the format of `stored` on. `path` names it in messages."""
    if stored["format"] > max(steps) + 1:
        raise UserError(f"{path} is from a newer varicast. Upgrade to read it.")
    while stored["format"] in steps:
        stored = steps[stored["format"]](stored) | {"format": stored["format"] + 1}
    return stored


def current_options(node: Any) -> Any:
    """A model's stored options, with today's `_target_`s and every option that those now need."""
    if isinstance(node, list):
        return [current_options(item) for item in node]
    if not isinstance(node, dict):
        return node
    if isinstance(target := node.get("_target_"), str):
        target = MOVED_TARGETS.get(target, target)
        node = ADDED_OPTIONS.get(target, {}) | node | {"_target_": target}
    return {key: current_options(value) for key, value in node.items()}


def _with_group_nodes(model: Stored) -> Stored:
    """In format 1, the built-in models took their attention and their ablation by name."""
    if not model["_target_"].startswith("varicast."):
        return model
    kernels = {
        "full": ("exact.FullAttention", {"dropout": model.get("dropout")}),
        "flash": ("exact.FlashAttention", {}),
        "probsparse": ("probsparse.ProbSparseAttention", {}),
        "lsh": ("lsh.LshAttention", {}),
        "flow": ("flow.FlowAttention", {}),
    }
    blocks = {
        "replace_temporal_attn": ("attention", "attention"),
        "replace_variate_ffn": ("ffn", "attention"),
        "replace_both_ffn": ("ffn", "ffn"),
        "wo_variate_attn": (None, "ffn"),
        "wo_temporal_ffn": ("attention", None),
    }
    nodes: Stored = {}
    if name := model.get("attention"):
        kernel, options = kernels[name]
        nodes["attention"] = {
            "_target_": f"varicast.layers.kernels.{kernel}",
            "_partial_": True,
            **options,
        }
    if name := model.get("ablation"):
        kind, components = "Baseline", dict[str, Any]()
        if name in blocks:
            kind, components = (
                "BlockAblation",
                dict(zip(("across_variates", "along_time"), blocks[name], strict=True)),
            )
        elif name != "baseline":
            tokens = {"time_tokens": name != "fdr", "frequency_tokens": name != "tdr"}
            kind, components = "TokenAblation", tokens | {"low_rank_attention": False}
        nodes["ablation"] = {"_target_": f"varicast.layers.ablations.{kind}", **components}
    return model | nodes


def _result_1_to_2(stored: Stored) -> Stored:
    """Format 1 had names where config groups now have nodes."""
    config, loss = stored["config"], stored["config"]["loss"]
    losses: dict[str, Stored] = {
        "mse": {"_target_": "torch.nn.MSELoss"},
        "mae": {"_target_": "torch.nn.L1Loss"},
        "huber": {"_target_": "torch.nn.HuberLoss", "delta": config["huber_delta"]},
        "spectral": {"_target_": "varicast.training.losses.SpectralLoss"},
    }
    chosen = {name: stored[name] for name in ("attention", "ablation")}
    nodes = {
        "choices": config["choices"] | chosen | {"loss": loss, "optimizer": "adamw"},
        "model": _with_group_nodes(config["model"]),
        "loss": losses[loss],
        "role": "run",
        "refit": False,
        "optimizer": config["optimizer"] | {"_target_": "torch.optim.AdamW"},
    }
    return stored | {"role": "run", "config": config | nodes}


def _checkpoint_1_to_2(stored: Stored) -> Stored:
    """Format 1 held the whole config and one series, and not where the fitted rows end."""
    settings, tail = stored["settings"], dict(stored["tail"])
    tail |= {"offsets": [0, len(tail["values"])], "ends": [stored["shape"]["seq_len"]]}
    tail |= {"first_rows": [tail.pop("start")], "ids": {}, "static": {}}
    weights = dict(stored["weights"])
    if settings["model"]["_target_"].endswith(".itransformer_plus.ITransformerPlus"):
        weights["naive_share"] = weights.pop("doubt")
    return {key: value for key, value in stored.items() if key != "settings"} | {
        "weights": weights,
        "name": settings["choices"]["model"],
        "model": _with_group_nodes(settings["model"]),
        "model_code": None,
        "refitted_weights": None,
        "non_negative": None,
        "seed": settings["seed"],
        "batch_size": settings["batch_size"],
        "cpu_only": settings["trainer"].get("accelerator") == "cpu",
        "dataset": settings["dataset"] | {"layout": "wide"},
        "data_dir": settings["data_dir"],
        "data_from_run": None,
        "fitted_until": [_end_of_validation(stored)],
        "tail": tail,
        "season": None,
        "conditions_inputs": False,
    }


def _end_of_validation(stored: Stored) -> int:
    """Counted back from the end of the file. Past a long gap it comes out late, which is safe."""
    import pandas as pd

    tail, seq_len = stored["tail"], stored["shape"]["seq_len"]
    rows, split = tail["start"] + seq_len, stored["settings"]["dataset"]["split"]
    counts = all(isinstance(part, int) for part in split)
    later = rows - sum(split[:2]) if counts else int(Fraction(str(split[2])) * rows)
    if "clock" not in tail:
        return rows - later - 1
    last = pd.Timestamp(int(tail["clock"][seq_len - 1]), unit="us")
    if stored["freq"]:
        step: Any = pd.tseries.frequencies.to_offset(stored["freq"])
        last -= step * later
    return int(last.as_unit("us").to_datetime64().astype("int64"))


CHECKPOINT_STEPS: Steps = {1: _checkpoint_1_to_2}
CHECKPOINT_FORMAT = max(CHECKPOINT_STEPS) + 1
RESULT_STEPS: Steps = {1: _result_1_to_2}
RESULT_FORMAT = max(RESULT_STEPS) + 1
