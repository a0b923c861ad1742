"""The real and complex ball c‖z‖² < 1. Points are rows, and functions broadcast over them."""

from cellarbor.geometry._ball import (
    clip_to_ball,
    exp_map,
    gyrodistance,
    log_map,
    mobius_add,
    poincare_distance,
    pseudo_distance,
    self_mapping,
)
from cellarbor.geometry._models import convert

__all__ = [
    "clip_to_ball",
    "convert",
    "exp_map",
    "gyrodistance",
    "log_map",
    "mobius_add",
    "poincare_distance",
    "pseudo_distance",
    "self_mapping",
]
