"""Deleting the events that are too old or too many."""

from nasion.daemon.storage.journal import Journal
from nasion.daemon.storage.journal_tables import Kind

# A clock that jumps ahead by more than this is believed only after the station has run with it for as long.
CLOCK_DOUBT_S = 3600.0
# When there are too many events, this share of the limit is left to the newest, so that subscribers get to read frames.
_NEWEST_SHARE = 0.1
_DELETED_AT_A_TIME = 400
_FRAMES_SEARCHED_AT_A_TIME = 20_000
_SAVE_CLOCK_EVERY_S = 300.0


class Retention:
    """Applies `keep_days` and `keep_events` to a journal, a little at each call of `expire`.

    Ages are judged by a trusted time, which follows the host's clock except just after a jump ahead. Such a jump is
    either a wrong clock or a long stop, and only waiting tells which.
    """

    def __init__(self, journal: Journal, keep_days: float, keep_events: int) -> None:
        self._journal = journal
        self._keep_s = keep_days * 86400
        self._keep_events = keep_events
        self._trusted = journal.bookkeeping.trusted_time
        self._ahead_for_s = journal.bookkeeping.clock_ahead_for_s
        self._steady: float | None = None
        self._unsaved_s = 0.0 if self._trusted else _SAVE_CLOCK_EVERY_S

    def expire(self, now: float, steady: float) -> int:
        """Delete some events, and give their count. `now` is the host's clock, and `steady` one that never jumps."""
        trusted = self._follow_clock(now, steady)
        if self._unsaved_s >= _SAVE_CLOCK_EVERY_S:
            self.save_clock()
        return self._expire_old(trusted) or self._expire_surplus()

    def save_clock(self) -> None:
        self._journal.note(trusted_time=self._trusted, clock_ahead_for_s=self._ahead_for_s)
        self._unsaved_s = 0.0

    def _follow_clock(self, now: float, steady: float) -> float:
        elapsed_s = 0.0 if self._steady is None else steady - self._steady
        self._steady = steady
        self._unsaved_s += elapsed_s
        expected = now if self._trusted is None else self._trusted + elapsed_s
        if now <= expected + CLOCK_DOUBT_S:
            if self._ahead_for_s and now >= expected - CLOCK_DOUBT_S:
                self._journal.correct_times(later_than=now + CLOCK_DOUBT_S, to=now)
            self._ahead_for_s = 0.0
            self._trusted = now
        elif self._ahead_for_s >= CLOCK_DOUBT_S:
            self._ahead_for_s = 0.0
            self._trusted = now
        else:
            self._ahead_for_s += max(elapsed_s, 1e-3)
            self._trusted = expected
        return self._trusted

    def _expire_old(self, trusted: float) -> int:
        """Events go in the order of their numbers, so that one which a slow clock stamped waits for its turn.

        One that is stamped in the future goes with the first event after it.
        """
        too_old = trusted - self._keep_s
        if not self._journal.rows("SELECT 1 FROM events WHERE time < ? LIMIT 1", too_old):
            return 0
        query = "SELECT seq, time FROM events WHERE +time <= ? ORDER BY seq LIMIT ?"
        last = 0
        for seq, at in self._journal.rows(query, trusted + CLOCK_DOUBT_S, _DELETED_AT_A_TIME):
            if at >= too_old:
                break
            last = seq
        return self._delete_oldest(_DELETED_AT_A_TIME, last) if last else 0

    def _expire_surplus(self) -> int:
        """Ordinary stream frames go first, since a camera makes millions of them."""
        journal = self._journal
        surplus = min(journal.bookkeeping.event_count - self._keep_events, _DELETED_AT_A_TIME)
        if surplus <= 0:
            return 0
        first = max(journal.bookkeeping.frames_from, journal.oldest)
        newest_to_go = journal.head - int(self._keep_events * _NEWEST_SHARE)
        last = min(first + _FRAMES_SEARCHED_AT_A_TIME, newest_to_go)
        query = f"""SELECT DISTINCT seq FROM marks NOT INDEXED
            WHERE seq BETWEEN ? AND ? AND kind = {Kind.FRAME:d} AND +decision != '' ORDER BY seq LIMIT ?"""
        seqs = [seq for (seq,) in journal.rows(query, first, last, surplus)]
        searched_to = seqs[-1] if len(seqs) == surplus else max(last, first - 1)
        if seqs or searched_to >= first:
            journal.expire(seqs, frames_from=searched_to + 1)
        if len(seqs) == surplus or last < newest_to_go:
            return len(seqs)
        return len(seqs) + self._delete_oldest(surplus - len(seqs), journal.head)

    def _delete_oldest(self, count: int, last: int) -> int:
        query = "SELECT seq FROM events WHERE seq <= ? ORDER BY seq LIMIT ?"
        seqs = [seq for (seq,) in self._journal.rows(query, last, count)]
        if seqs:
            self._journal.expire(seqs, oldest=seqs[-1] + 1)
        return len(seqs)
