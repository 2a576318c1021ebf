"""Annotations for options that several models share."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeInt

Rate = Annotated[float, Field(ge=0, lt=1)]
LabelLen = NonNegativeInt | Literal["auto"]
