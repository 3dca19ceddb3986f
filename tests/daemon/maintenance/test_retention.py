import pytest

from nasion.daemon.maintenance.retention import Retention
from nasion.daemon.protocol.events import Left, PersonChanged, Visit
from nasion.daemon.protocol.requests import History
from nasion.daemon.storage.journal import Journal
from tests.support.stored import result

HOUR = 3600.0
DAY = 24 * HOUR
YEAR = 365 * DAY
START = 1.8e9


class Station:
    """A journal with a clock that the test sets."""

    def __init__(self, journal):
        self.journal = journal
        self.now = START
        self.steady = 0.0
        self.restart()

    def restart(self, keep_events=10**6):
        self.retention = Retention(self.journal, 30, keep_events)

    def run(self, seconds=0.0, turns=8):
        for _ in range(turns):
            self.now += seconds / turns
            self.steady += seconds / turns
            self.retention.expire(self.now, self.steady)

    def add(self, *events):
        self.journal.append(events or [result()])

    def kept(self):
        return [event.seq for event in self.journal.read(0, 10**6)]


@pytest.fixture
def station(tmp_path, monkeypatch):
    with Journal(tmp_path / "journal.sqlite") as journal:
        station = Station(journal)
        monkeypatch.setattr("nasion.daemon.storage.journal.time.time", lambda: station.now)
        station.run()
        yield station


def test_events_go_when_they_are_old(station):
    for _ in range(4):
        station.add()
        station.run(9 * DAY)
    assert (station.kept(), station.journal.oldest) == ([2, 3, 4], 2)


@pytest.mark.parametrize("wrong_by", [YEAR, 20 * DAY, -YEAR])
@pytest.mark.parametrize("restarted", [False, True])
def test_a_clock_that_is_wrong_for_two_seconds_deletes_nothing_and_holds_nothing_up(station, wrong_by, restarted):
    station.add()
    station.run(15 * DAY)
    station.now += wrong_by
    if restarted:
        station.restart()
    station.run(1)
    station.add()
    station.run(1)
    station.now -= wrong_by
    station.run(1)
    station.add()
    station.run(14 * DAY)
    assert station.kept() == [1, 2, 3]
    station.add()
    station.run(17 * DAY)
    assert station.kept() == [4]


def test_an_event_from_the_future_that_retention_never_saw_made_holds_nothing_up(station):
    station.now += YEAR
    station.add()
    station.now -= YEAR
    station.add()
    station.run(31 * DAY)
    assert station.kept() == []


def test_a_long_stop_is_believed_after_an_hour_of_running_even_in_short_runs(station):
    station.add()
    station.now += 60 * DAY
    for run in range(4):
        station.restart()
        station.add()
        station.run(0.4 * HOUR)
        station.retention.save_clock()
        assert (1 in station.kept()) == (run < 2)
    assert station.kept() == [2, 3, 4, 5]


def test_ordinary_frames_go_first_when_there_are_too_many_events(station):
    station.restart(keep_events=100)
    station.add(result("scan.wrl"), PersonChanged("renamed", "p", ""), result("", "p", stream=True))
    station.add(Left("a", 1, "live", 0.0, "p", visit=Visit(0.0, 1.0, 1, best_seq=3)))
    station.add(*(result(stream=True) for _ in range(1000)))
    station.run()
    assert station.kept() == [1, 2, 3, 4, *range(909, 1005)]
    assert (station.journal.oldest, station.journal.count(History(show="overview"))) == (1, 2)


def test_the_newest_frames_stay_to_be_read_when_other_events_fill_the_journal(station):
    station.restart(keep_events=100)
    station.add(*(result() for _ in range(100)), *(result(stream=True) for _ in range(50)))
    station.run()
    assert station.kept() == [*range(11, 101), *range(141, 151)]
    assert station.journal.oldest == 11
