"""The bus's source of time, which tests replace."""

import time


class Clock:
    """Two clocks, both in seconds."""

    def steady(self) -> float:
        """Seconds on a clock that never jumps, for waits and timeouts."""
        return time.monotonic()

    def wall(self) -> float:
        """Since 1970, for times that are stored or shown."""
        return time.time()
