"""Build `_target_` nodes as Hydra would, without importing it, and only those that make modules.

A model's options also come from checkpoints, which must not be able to call just anything.
"""

import inspect
import pkgutil
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, get_args, get_type_hints

from torch import nn

from varicast.config.checks import check_arguments
from varicast.errors import UserError, describe
from varicast.host import working_folder_importable

_DIRECTIVES = ("_target_", "_partial_", "_convert_")


def targets_in(options: object) -> Iterator[str]:
    """The dotted paths of all `_target_` nodes, at any depth."""
    if isinstance(options, dict):
        yield from [options["_target_"]] if "_target_" in options else []
        options = list(options.values())
    for item in options if isinstance(options, list | tuple) else ():
        yield from targets_in(item)


def is_built_in(target: object) -> bool:
    return str(getattr(target, "__module__", "")).startswith(
        ("varicast.models.", "varicast.layers.", "varicast.inference.ensemble")
    )


def _names_module(annotation: object) -> bool:
    if arguments := get_args(annotation):
        return any(map(_names_module, arguments))
    return isinstance(annotation, type) and issubclass(annotation, nn.Module)


def _makes_modules(target: object) -> bool:
    """A Module's class, a function annotated to return one, or a class with such a method."""
    if isinstance(target, type):
        methods = (method for _, method in inspect.getmembers(target, inspect.isfunction))
        return issubclass(target, nn.Module) or any(map(_makes_modules, methods))
    try:
        return inspect.isfunction(target) and _names_module(get_type_hints(target).get("return"))
    except (NameError, TypeError):
        return False


def locate(path: object) -> Callable[..., Any]:
    """Import the model, or the part of one, that a `_target_` names. Refuse anything else."""
    if not isinstance(path, str) or not path:
        raise UserError("model._target_ needs a value: the dotted path of the model's class.")
    try:
        with working_folder_importable():
            target = pkgutil.resolve_name(path)
    except Exception as error:  # importing runs a user's code
        raise UserError(f"Cannot load model._target_={path}: {describe(error)}") from None
    if not (is_built_in(target) or _makes_modules(target)):
        raise UserError(
            f"A model's options may build only modules, and {path} is none. Name an nn.Module, "
            "or a function or callable class that is annotated to return one."
        )
    return target


def factory(node: dict[str, Any], key: str, *, positional: int = 0) -> partial[Any]:
    """The target of the config node `key`, with its options built and checked.

    The first `positional` arguments are the caller's to give.
    """
    for path in targets_in(node):  # all of them, before any is called
        locate(path)
    if "_args_" in node:
        raise UserError(f"A model's options are given by name. Drop {key}._args_.")
    target = locate(node.get("_target_"))
    given = {k: _built(value, f"{key}.{k}") for k, value in node.items() if k not in _DIRECTIVES}
    complete = not node.get("_partial_")
    checked = check_arguments(key, target, given, positional=positional, complete=complete)
    return partial(target, **checked)


def _built(value: Any, key: str) -> Any:
    if isinstance(value, list | tuple):
        return [_built(item, key) for item in value]
    if not isinstance(value, dict):
        return value
    if "_target_" not in value:
        return {name: _built(item, f"{key}.{name}") for name, item in value.items()}
    make = factory(value, key)
    try:
        return make if value.get("_partial_") else make()
    except (TypeError, ValueError) as error:
        raise UserError(f"{key}: {describe(error)}") from None
