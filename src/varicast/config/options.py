"""Options that only some models have."""

from collections.abc import Mapping
from typing import Any

from varicast.errors import UserError

ROOT_OPTIONS = ("attention", "inverted", "ablation")
"""Kept at the root of the config, so that they can be swept across models."""


def settle_options(values: dict[str, Any], model_name: str) -> dict[str, str]:
    """Blank the model's options that do nothing beside its others, and drop the root's copies.

    A model's config lists under `needs` what each such option depends on. Returns, for each key
    without effect, the reason.
    """
    model = values.get("model", {})
    idle = {}
    for name in ROOT_OPTIONS:
        values.pop(name, None)
        if name not in model:
            idle[name] = f"model {model_name} has no such option"
    if values.get("sampling", {}).get("variates") == 1:
        values["sampling"]["fold"] = 0
        idle["sampling.fold"] = "it needs sampling.variates below 1"
    # `no` and `off` are text to Hydra, and the conditions below must see what the model will.
    if not isinstance(model.get("inverted", True), bool):
        raise UserError(f"inverted={model['inverted']} is not valid: it should be true or false.")
    needs: Mapping[str, Mapping[str, list[Any]]] = model.pop("needs", {})
    for name, conditions in needs.items():
        for other, allowed in conditions.items():
            if model[other] not in allowed:
                choices = " or ".join(str(value).lower() for value in allowed if value is not None)
                idle[name] = idle[f"model.{name}"] = f"it needs {other}={choices}"
                model[name] = None
                break
        else:
            if model.get(name) is None:
                raise UserError(f"model.{name} needs a value.")
    return idle
