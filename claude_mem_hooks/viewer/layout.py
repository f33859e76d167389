"""Placing a small graph's nodes: they repel each other, edges pull, and the centre holds all."""

import numpy as np

_STEPS, _GRAVITY = 300, 0.5
_GOLDEN_ANGLE = 2.39996


def arrange(count: int, edges: list[tuple[int, int]]) -> list[list[float]]:
    """An x and a y from -1 to 1 for each node. The same graph always looks the same."""
    if not count:
        return []
    joined = np.zeros((count, count))
    for one, other in edges:
        joined[one, other] = joined[other, one] = 1
    degrees = np.maximum(joined.sum(axis=1), 1)
    pull = 3 * joined / np.minimum.outer(degrees, degrees)  # or dense groups would collapse
    order = np.arange(count)
    points = np.sqrt(order + 1) * np.exp(1j * _GOLDEN_ANGLE * order)  # x and y as one number
    for longest_move in np.geomspace(np.sqrt(count), 0.01, _STEPS):
        apart = points[:, None] - points
        distance = np.maximum(np.abs(apart), 0.01)
        force = (apart * (distance**-2 + distance**-4 - pull)).sum(axis=1) - _GRAVITY * points
        points += force * longest_move / np.maximum(np.abs(force), 1)
    plane = np.column_stack([points.real, points.imag])
    plane -= (plane.max(axis=0) + plane.min(axis=0)) / 2
    scaled: list[list[float]] = (plane / np.maximum(plane.max(axis=0), 2.5)).round(3).tolist()
    return scaled
