"""Annotations for options that several models share."""

from typing import Annotated

from pydantic import Field

Rate = Annotated[float, Field(ge=0, lt=1)]
