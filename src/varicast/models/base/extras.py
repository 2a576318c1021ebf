"""Check that the optional library behind a model is installed."""

from importlib.util import find_spec


def require_extra(extra: str, *modules: str) -> None:
    """Refuse the model `extra` unless its libraries are installed. This imports none of them."""
    if not all(map(find_spec, modules)):
        raise ValueError(f'model={extra} needs an extra: pip install "varicast[{extra}]"')
