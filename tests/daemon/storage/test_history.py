"""Paging through the history by capture time, as the dashboard's export does."""

import random

import pytest

from nasion.daemon.protocol.events import Left, Visit
from nasion.daemon.protocol.requests import History
from nasion.daemon.storage.journal import Journal


def visits_at(times):
    return [Left("door", 1, "live", float(at), visit=Visit(0.0, 1.0, 1)) for at in times]


def all_pages(journal, since, until):
    wanted, found = History(limit=10, since=since, until=until, by_capture_time=True, show="visits"), []
    while page := journal.history(wanted):
        found += [event.seq for event in page]
        wanted.before = page[-1].seq
    return found


@pytest.mark.parametrize(("since", "until"), [(1, 600), (100, 400), (300, 345), (599, 600)])
@pytest.mark.parametrize("delay", [0, 60, 6000])
def test_pages_miss_no_visit_that_was_written_out_of_order(tmp_path, since, until, delay):
    rng = random.Random(0)
    visits = visits_at(sorted(range(1, 601), key=lambda at: at + rng.uniform(0, delay)))
    with Journal(tmp_path / "journal.sqlite") as journal:
        journal.append(visits)
        expected = [visit.seq for visit in reversed(visits) if since <= visit.captured_at <= until]
        assert all_pages(journal, since, until) == expected


def test_ten_times_the_visits_take_ten_times_the_steps(tmp_path):
    def database_steps(count):
        steps = []
        with Journal(tmp_path / f"{count}.sqlite") as journal:
            journal.append(visits_at(range(1, count + 1)))
            with journal.transaction() as db:
                db.set_progress_handler(lambda: steps.append(1), 100)
                assert len(all_pages(journal, 1, None)) == count
        return len(steps)

    assert database_steps(3000) < 12 * database_steps(300)
