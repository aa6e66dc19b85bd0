"""The follower's resident memory at the quiet points, and whether it levels off."""

from statistics import median

import psutil

from soak import SoakError

FEWEST_SAMPLES = 15
_ALLOWED_GROWTH = 1.05


class Memory:
    def __init__(self):
        self._lives = {}

    def sample(self, process, statements):
        megabytes = psutil.Process(process.pid).memory_info().rss / 1e6
        self._lives.setdefault(process, []).append((statements, megabytes))

    def judge(self, *, is_required):
        """Describe the longest-lived follower, and fail if it kept growing."""
        life = max(self._lives.values(), key=len, default=[])
        if len(life) < FEWEST_SAMPLES:
            if is_required:
                raise SoakError(f"no follower lived through {FEWEST_SAMPLES} comparisons")
            return "too few samples to judge"
        statements, megabytes = zip(*life, strict=True)
        text = (
            f"{', '.join(f'{each:.0f}' for each in thirds(megabytes))} MB in the thirds of one "
            f"follower's {statements[-1] - statements[0]:,} statements; "
            f"{max(megabytes):.0f} MB at most"
        )
        if not levels_off(megabytes):
            raise SoakError(f"memory does not level off: {text}\n{[*map(round, megabytes)]}")
        return text


def thirds(samples):
    count = len(samples)
    return [median(samples[n * count // 3 : (n + 1) * count // 3]) for n in range(3)]


def levels_off(samples):
    """The first third is for warming up."""
    _, middle, last = thirds(samples)
    return last <= middle * _ALLOWED_GROWTH
