"""Build the loss, the optimizer, the callbacks and the loggers that a run's config names."""

import inspect
import pkgutil
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import hydra.utils
from pytorch_lightning import Callback
from pytorch_lightning.loggers import Logger, MLFlowLogger, WandbLogger
from torch.optim import Optimizer

from varicast.config.checks import check_arguments
from varicast.config.schema import RUN_FOLDER, Settings
from varicast.errors import UserError, describe
from varicast.inference.targets import targets_in

# The arguments that our keys become, for an optimizer that has them.
_ARGUMENT_OF = {"beta1": "betas", "eps": "eps", "weight_decay": "weight_decay"}
_LOGGER_EXTRAS: dict[object, str] = {MLFlowLogger: "mlflow", WandbLogger: "wandb"}


def import_target(path: str) -> Callable[..., Any]:
    try:
        return pkgutil.resolve_name(path)
    except Exception as error:  # importing runs a user's code
        raise UserError(f"Cannot load _target_={path}: {describe(error)}") from None


def instantiate(key: str, node: Any, folder: Path | None = None) -> Any:
    """Hydra's `instantiate` of a resolved node, with the run's folder filled in."""
    node = _with_folder(node, str(folder.absolute())) if folder else node
    # Hydra 1.4 asks which targets may be called. These are the user's own choice.
    allow = getattr(hydra.utils, "execution_whitelist", nullcontext)
    targets = {path: import_target(path) for path in targets_in(node)}
    if not targets:
        return node
    try:
        with allow([*targets, *(f"{x.__module__}.{x.__qualname__}" for x in targets.values())]):
            return hydra.utils.instantiate(node, _convert_="all")
    except Exception as error:
        raise UserError(f"{key}: {describe(error.__cause__ or error)}") from error


def _with_folder(node: Any, folder: str) -> Any:
    if isinstance(node, dict):
        return {key: _with_folder(value, folder) for key, value in node.items()}
    if isinstance(node, list):
        return [_with_folder(item, folder) for item in node]
    return node.replace(RUN_FOLDER, folder) if isinstance(node, str) else node


def named_nodes(settings: Settings, group: str) -> Iterator[tuple[str, dict[str, Any]]]:
    """The callbacks or the loggers by key, with those under `trainer`."""

    def walk(key: str, node: Any) -> Iterator[tuple[str, dict[str, Any]]]:
        if isinstance(node, dict) and "_target_" in node:
            yield key, node
        elif isinstance(node, dict | list):
            for name, item in node.items() if isinstance(node, dict) else enumerate(node):
                yield from walk(f"{key}.{name}", item)
        elif node is not None and not isinstance(node, bool):
            raise UserError(f"{key}={node} belongs to no _target_. Check the name before it.")

    yield from walk(group, getattr(settings, group))
    yield from walk(f"trainer.{group}", settings.trainer.get(group))


def check_components(settings: Settings) -> None:
    """Callbacks and loggers are checked without being built, which could write files."""
    make_optimizer(settings)
    nodes: list[tuple[str, dict[str, Any], type]] = [("loss", settings.loss, object)]
    for group, kind in (("callbacks", Callback), ("logger", Logger)):
        nodes += [(key, node, kind) for key, node in named_nodes(settings, group)]
    for key, node, base in nodes:
        target = import_target(node["_target_"])
        if isinstance(target, type) and not issubclass(target, base):
            raise UserError(
                f"{key}: {node['_target_']} is no {base.__name__} of pytorch_lightning."
            )
        if (extra := _LOGGER_EXTRAS.get(target)) and not find_spec(extra):
            raise UserError(f'{key} needs an extra: pip install "varicast[{extra}]"')
        plain = {name: x for name, x in node.items() if not name.startswith("_")}
        check_arguments(key, target, plain, complete=not node.get("_partial_"), types=False)
    instantiate("loss", settings.loss)


def _optimizer_parameters(settings: Settings) -> Any:
    return inspect.signature(import_target(settings.optimizer.model_dump()["_target_"])).parameters


def unused_optimizer_keys(settings: Settings) -> set[str]:
    accepted = _optimizer_parameters(settings)
    return {
        f"optimizer.{key}" for key, argument in _ARGUMENT_OF.items() if argument not in accepted
    }


def make_optimizer(settings: Settings, *, fused: bool = False) -> partial[Optimizer]:
    """A function of the parameter groups."""
    config, accepted = settings.optimizer, _optimizer_parameters(settings)
    arguments: dict[str, Any] = {"eps": config.eps, "weight_decay": config.weight_decay}
    if "betas" in accepted and config.beta1 is not None:
        arguments["betas"] = (config.beta1, *accepted["betas"].default[1:])
    if fused:
        arguments["fused"] = True
    own = dict(config.model_extra or {})
    target = import_target(own.pop("_target_"))
    own.pop("_partial_", None)
    arguments = (
        {name: x for name, x in arguments.items() if name in accepted} | {"lr": config.lr} | own
    )
    known = list(type(config).model_fields)
    check_arguments("optimizer", target, arguments, positional=1, types=False, also_known=known)
    return partial(target, **arguments)
