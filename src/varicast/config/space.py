"""Tell the keys that a search varies from those that say what is forecast."""

from collections.abc import Sequence

from hydra.core.override_parser.types import IntervalSweep, Override

from varicast.errors import UserError

# Validation scores do not compare across these, so each of their values gets its own search.
_TASK_KEYS = ("dataset", "model", "pred_len", "features", "seed", "experiment", "name")
_TASK_SECTIONS = ("dataset.", "sampling.")


def split_space(parsed: Sequence[Override]) -> tuple[dict[str, Override], list[str]]:
    """The searched keys, and the overrides with each of those keys at its first value."""
    space, overrides = {}, []
    for item in {item.key_or_group: item for item in parsed}.values():
        name, key = item.key_or_group, item.get_key_element()
        if not item.is_sweep_override() or name in _TASK_KEYS or name.startswith(_TASK_SECTIONS):
            overrides.append(str(item.input_line))
            continue
        space[key], sweep = item, item.value()
        values = [sweep.start] if isinstance(sweep, IntervalSweep) else item.sweep_string_iterator()
        overrides.append(f"{key}={next(iter(values), 'null')}")
    if not space:
        raise UserError("search.trials needs keys to search, such as model.d_model=64,128.")
    return space, overrides
