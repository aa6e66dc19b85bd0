"""How long to wait before the next attempt."""


def back_off(failures: int, first: float = 0.5, longest: float = 30) -> float:
    """Return the seconds to wait after this many consecutive failures. Each doubles the wait."""
    return min(first * (1 << min(failures, 16)), longest)
