"""Turn a wrong key or value into one line that says what would work."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from typing import Any, TypeVar, get_type_hints

from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError

from varicast.errors import UserError, suggest

S = TypeVar("S", bound=BaseModel)


def unknown_key(key: str, known: Iterable[str]) -> UserError:
    """Report `key`, with the nearest of the dotted keys `known`."""
    known = list(known)
    section, dot, leaf = key.rpartition(".")
    # `d_model` for `model.d_model` is the commonest slip.
    if elsewhere := [name for name in known if name.rpartition(".")[2] == leaf]:
        return UserError(f"Unknown key {key}. Did you mean {' or '.join(elsewhere)}?")
    prefix = section + dot
    siblings = {
        name[len(prefix) :].split(".")[0]: None for name in known if name.startswith(prefix)
    }
    if section and not siblings:
        return unknown_key(section, known)
    hint = suggest(leaf, siblings).replace("mean ", f"mean {prefix}")
    return UserError(f"Unknown key {key}. {hint}")


def dotted_keys(values: Mapping[str, Any], prefix: str = "") -> list[str]:
    keys = []
    for name, value in values.items():
        keys.append(prefix + name)
        if isinstance(value, Mapping):
            keys += dotted_keys(value, f"{prefix}{name}.")
    return keys


def flattened(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """The leaves of nested dicts, by dotted key."""
    flat = {}
    for name, value in values.items():
        if isinstance(value, dict):
            flat.update(flattened(value, f"{prefix}{name}."))
        else:
            flat[prefix + name] = value
    return flat


def _wrong_value(key: str, problem: Mapping[str, Any]) -> UserError:
    reason = problem["msg"].removeprefix("Value error, ").replace("Input should", "it should")
    return UserError(f"{key}={problem['input']} is not valid: {reason}.")


def check_section(kind: type[S], prefix: str, values: dict[str, Any]) -> S:
    """Check the keys under `prefix`, which is empty for the whole config."""
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        problem = error.errors()[0]
        path = [part for part in problem["loc"] if isinstance(part, str)]
        if path[0] == "dataset":
            del path[1:2]  # pydantic inserts the kind of source here
        nested = isinstance(values.get(path[0]), dict)
        depth = len(path) if path[0] == "parts" else 1 + nested  # an experiment's keys lie deeper
        key = ".".join(filter(None, [prefix, *path[:depth]]))
        if problem["type"] == "extra_forbidden":
            keys = dotted_keys(values, f"{prefix}." if prefix else "")
            raise unknown_key(key, [k for k in keys if not f"{k}.".startswith(f"{key}.")]) from None
        if problem["type"] == "missing":
            raise UserError(f"{key} needs a value.") from None
        raise _wrong_value(key, problem) from None


def check_arguments(
    section: str,
    function: Callable[..., Any],
    given: Mapping[str, Any],
    *,
    positional: int = 0,
    complete: bool = True,
    types: bool = True,
    also_known: Iterable[str] = (),
) -> dict[str, Any]:
    """Check the keys of `section` against the signature of the `function` that receives them.

    The first `positional` parameters are the caller's to fill, and so are all that are missing
    unless `complete`. With `types`, the values are converted to the annotated types.
    """
    parameters = list(inspect.signature(function).parameters.values())[positional:]
    named = {p.name: p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)}
    takes_any = any(p.kind is p.VAR_KEYWORD for p in parameters)
    for name in given:
        if name not in named and not takes_any:
            if not named:
                raise UserError(f"Unknown key {section}.{name}. This {section} has no options.")
            raise unknown_key(
                f"{section}.{name}", [f"{section}.{known}" for known in (*named, *also_known)]
            )
    for name, parameter in named.items():
        if complete and name not in given and parameter.default is parameter.empty:
            raise UserError(f"{section}.{name} needs a value.")

    if not types:
        return dict(given)
    annotated = function.__init__ if inspect.isclass(function) else function
    checked = {}
    for name, value in given.items():
        try:
            [checked[name]] = _adapter(annotated, name).validate_python([value])
        except ValidationError as error:
            raise _wrong_value(f"{section}.{name}", error.errors()[0]) from None
    return checked


@cache
def _adapter(function: Callable[..., Any], name: str) -> TypeAdapter[list[Any]]:
    hint: Any = get_type_hints(function, include_extras=True).get(name, Any)
    # In a list, because an adapter takes no config for a dataclass or model of its own.
    return TypeAdapter(list[hint], config=ConfigDict(arbitrary_types_allowed=True))
