"""Working out when a scan was made from its file's date, which comes from a PC whose clock may be off."""

import math

# A scan that is older than this when it arrives is not live.
LIVE_FOR_S = 60.0
# How far a date may be from the time of arrival for other reasons: coarse file times, polling and a slow copy.
TOLERANCE_S = 5.0
# Until the PC's clock is known, it is allowed to be this far off. A wrong time zone can put it up to a day ahead.
MOST_BEHIND_S = 15 * 60.0
MOST_AHEAD_S = 26 * 3600.0
# Arrivals that are closer together than this tell nothing about the clock, since one copy may have brought both.
_APART_S = 3.0
# The kernel dates files by a clock that lags by up to one tick.
_TICK_S = 0.01


class ScannerClock:
    """Learns by how much the clock that dates a folder's files is behind this host's.

    One file cannot tell a slow clock from an old scan. Two can: if they arrive some seconds apart and their dates are
    apart by the same time, both were made as they arrived. `offset_s` is None until that has happened.
    """

    def __init__(self, offset_s: float | None = None) -> None:
        self.offset_s = offset_s
        self._last_arrival = -math.inf
        self._last_delay_s = math.inf

    def made_at(self, date: float, appeared_at: float, finished_at: float, allow_unknown: bool = True) -> float:
        """When a scan was made, by this host's clock. Its file appeared and was last written to at these times.

        With `allow_unknown`, a date that a clock not yet known could explain is taken to mean that the scan is new.
        """
        delay_s = finished_at - date
        self._learn(finished_at, delay_s)
        if abs(delay_s) <= TOLERANCE_S:
            return min(date + _TICK_S, appeared_at)
        if self.offset_s is not None and abs(delay_s - self.offset_s) <= TOLERANCE_S:
            return appeared_at
        if self.offset_s is None and allow_unknown and -MOST_AHEAD_S <= delay_s <= MOST_BEHIND_S:
            return appeared_at
        corrected = date + (self.offset_s or 0.0)
        # A date in the future says nothing about the scan's age, so the scan is not taken for a new one.
        return corrected if corrected <= finished_at else 0.0

    def _learn(self, arrival: float, delay_s: float) -> None:
        apart_s = arrival - self._last_arrival
        if apart_s >= _APART_S and abs(delay_s - self._last_delay_s) <= min(TOLERANCE_S, apart_s / 5):
            self.offset_s = delay_s if abs(delay_s) > TOLERANCE_S else 0.0
        self._last_arrival = arrival
        self._last_delay_s = delay_s
