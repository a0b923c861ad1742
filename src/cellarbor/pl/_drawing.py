"""What every plot does: finding its data, and its axes."""

from collections.abc import Callable
from typing import Any

import matplotlib.pyplot as plt
from matplotlib.axes import Axes

from cellarbor._errors import InputError
from cellarbor._model import fields
from cellarbor._model.result import Result


def drawn(
    draw: Callable[[Axes], Any], ax: Axes | None, size: tuple[float, float], show: bool | None
) -> Axes | None:
    target = ax or plt.figure(figsize=size, layout="constrained").add_subplot()
    draw(target)
    if show or (show is None and ax is None):
        plt.show()
        return None
    return target


def stored(result: Result, field: fields.Field, tool: str) -> Any:
    if not result.has(field):
        raise InputError(f"there is no {field.element(result.key)} yet; run ca.tl.{tool} first")
    result.warn_if_a_part(f"results of ca.tl.{tool}")
    return result.stored(field)
