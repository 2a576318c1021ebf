"""Find the keys that have no effect in a run, so that they are refused or left out of a sweep."""

from collections.abc import Mapping
from typing import Any

from varicast.errors import UserError

ROOT_OPTIONS = ("attention", "inverted", "ablation")
"""Options of several models, kept at the root of the config so that a sweep can cross models."""


def blank_unused(values: dict[str, Any]) -> dict[str, str]:
    """Set the keys without effect to None, and return the reason for each."""
    unused = _blank_model_options(values["model"], values["choices"])
    optimizer, dataset = values["optimizer"], values["dataset"]

    def blank(reason: str, *keys: str, value: Any = None) -> None:
        for key in keys:
            section, _, name = key.rpartition(".")
            (values[section] if section else values)[name] = value
            unused[key] = reason

    if values["sampling"].get("variates") == 1:
        blank("it needs sampling.variates below 1", "sampling.fold", value=0)
    if "delta" not in values["loss"]:
        blank("it needs loss=huber", "huber_delta")
    if optimizer.get("schedule") == "one_cycle":
        own = ("optimizer.beta1", "optimizer.warmup_epochs", "optimizer.first_epoch_share")
        blank("optimizer.schedule=one_cycle has its own warm-up and momentum", *own)
    else:
        blank("it needs optimizer.schedule=one_cycle", "optimizer.pct_start")
    if optimizer.get("schedule") != "decay":
        blank("it needs optimizer.schedule=decay", "optimizer.decay")
    if values["features"] == "M" and "target" in dataset:
        blank("it needs features=S or MS", "dataset.target")
    if "candidates" not in values["model"]:
        blank("it needs model=auto or auto_local; others take trainer.max_time", "time_limit")
    if dataset.get("source") == "benchmark":
        blank("a benchmark takes seq_len as it is", "context")
        blank("a benchmark scores every window", "dataset.max_windows")
    return unused


def _blank_model_options(model: dict[str, Any], choices: dict[str, Any]) -> dict[str, str]:
    """Blank the options that the model lacks, and those whose `needs` in its config are unmet."""
    lacking = f"model {choices['model']} has no such option"
    unused = {name: lacking for name in ROOT_OPTIONS if name not in model}
    # `no` and `off` are text to Hydra, and the conditions below must see what the model will.
    if not isinstance(model.get("inverted", True), bool):
        raise UserError(f"inverted={model['inverted']} is not valid: it should be true or false.")
    for name, conditions in model.pop("needs", {}).items():
        # A config group counts by the name of its option.
        current = model | {
            key: choices[key] for key in ROOT_OPTIONS if model.get(key) and key in choices
        }
        if reason := _unmet(conditions, current):
            unused[name] = unused[f"model.{name}"] = reason
            model[name] = None
        elif model.get(name) is None:
            raise UserError(f"model.{name} needs a value.")
    choices.update({key: None for key in ("attention", "ablation") if key in unused})
    return unused


def _unmet(conditions: Mapping[str, Any], current: Mapping[str, Any]) -> str | None:
    for key, allowed in conditions.items():
        if isinstance(allowed, dict):
            if current[key] in allowed["not"]:
                return f"{key}={current[key]} has no such option"
        elif current[key] not in allowed:
            return f"it needs {key}={' or '.join(str(value).lower() for value in allowed)}"
    return None
