"""Finding the setting at which a peer reaches a recall."""

from collections.abc import Callable


def least_setting(recall_at: Callable[[int], float], recall: float, first: int, last: int) -> int:
    """Return, to within 3%, the least setting that reaches ``recall``; or ``last`` if none does."""
    low, high = first - 1, first
    while high < last and recall_at(high) < recall:
        low, high = high, min(2 * high, last)
    while high - low > max(1, high // 32):
        middle = (low + high) // 2
        low, high = (middle, high) if recall_at(middle) < recall else (low, middle)
    return high
