"""Noticing that a stream repeats one frame, as a stuck driver does. A working sensor's noise never repeats."""

import numpy as np

from nasion.daemon.protocol.wire import Buffer

FROZEN_REASON = "the stream is frozen: it repeats one frame"
# A camera that is read faster than it delivers repeats a frame or two, and that is no fault.
FROZEN_AFTER_REPEATS = 5
FROZEN_AFTER_S = 1.0


class FreezeDetector:
    """Give it the depths of each frame of one stream."""

    def __init__(self) -> None:
        self.is_frozen = False
        self._last = np.empty(0, np.uint8)
        self._first_seen = 0.0
        self._repeats = 0
        self._session: str | None = None

    def see(self, depths: Buffer, session: str, now: float) -> bool:
        """Whether the frame may be a repeat: it has the last one's depths, or is the first of its sender's session.

        A frame with nothing in range is no repeat.
        """
        is_first = session != self._session
        self._session = session
        current = np.frombuffer(depths, np.uint8)
        is_repeat = np.array_equal(current, self._last) and bool(current.any())
        self._last = current
        self._repeats = self._repeats + 1 if is_repeat else 0
        if not is_repeat:
            self._first_seen = now
        self.is_frozen = self._repeats >= FROZEN_AFTER_REPEATS or now - self._first_seen >= FROZEN_AFTER_S
        return is_repeat or is_first
