"""Check that the optional library behind a model is installed."""

from importlib.util import find_spec

_LIBRARIES = {"chronos": "chronos", "lightgbm": "lightgbm"}
_LIBRARIES |= dict.fromkeys(("arima", "ets", "theta"), "statsmodels")


def lacks_extra(model: str) -> bool:
    """Whether the model needs a library that is not installed. This does not import it."""
    return model in _LIBRARIES and not find_spec(_LIBRARIES[model])


def require_extra(model: str) -> None:
    if lacks_extra(model):
        raise ValueError(f'model={model} needs an extra: pip install "varicast[{model}]"')
