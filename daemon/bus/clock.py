"""The bus's source of time, which tests replace."""

import time


class Clock:
    """Two clocks, both in seconds."""

    def steady(self) -> float:
        """For waits and timeouts. It never jumps."""
        return time.monotonic()

    def wall(self) -> float:
        """Since 1970, for times that are stored or shown."""
        return time.time()
