"""Notebook widgets, which programs import even where they show nothing."""

from typing import Any


class IpyTurntableVisualizer:
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        raise NotImplementedError(
            "any3d has no kaolin notebook widgets; 'any3d render --turntable' writes a GIF instead"
        )
