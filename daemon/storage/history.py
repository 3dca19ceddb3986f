"""The SQL that searches the journal's results and visits."""

from msgspec.structs import replace

from nasion.daemon.protocol.requests import History
from nasion.daemon.storage.journal_tables import IN_OVERVIEW, IS_VISIT, Kind
from nasion.pipeline.support.storage import Database

LAST = 2**62
# Each step takes the next source from the index, so the cost does not grow with the number of events.
SOURCE_IDS = """WITH RECURSIVE sources (id) AS (
    SELECT '' UNION ALL SELECT (SELECT min(source_id) FROM marks WHERE source_id > id) FROM sources WHERE id NOT NULL)
    SELECT id FROM sources WHERE id != ''"""
# A later page of a search by capture time is first looked for among this many pages' worth of events.
_NEARBY_PAGES = 4


def matching_seqs(journal: Database, wanted: History, before: int | None, limit: int) -> tuple[str, list[object]]:
    """A query for the numbers of the newest events that pass the filters, and its values."""
    if before is not None and wanted.by_capture_time and (wanted.since or wanted.until):
        # Finding the bounds reads every scan within the wanted times, which a long export must not do for each page.
        nearby, values = _query(replace(wanted, by_capture_time=False), 0, before - 1, _NEARBY_PAGES * limit)
        first = journal.rows(f"SELECT min(seq) FROM ({nearby})", *values)[0][0] or 0
        query, values = _query(wanted, first, before - 1, limit)
        if len(journal.rows(query, *values)) == limit:
            return query, values
    first, last = _seq_bounds(journal, wanted)
    return _query(wanted, first, last if before is None else min(last, before - 1), limit)


def _query(wanted: History, first: int, last: int, limit: int) -> tuple[str, list[object]]:
    """The same, among the events numbered from `first` to `last`."""
    filters = {"person_id": wanted.person_id, "source_id": wanted.source_id, "decision": wanted.decision}
    given = {column: value for column, value in filters.items() if value is not None}
    terms = ["seq BETWEEN ? AND ?", *(f"{column} = ?" for column in given), "decision != ''"]
    values: list[object] = [first, last, *given.values()]
    terms += {"results": [f"NOT {IS_VISIT}"], "overview": [], "visits": [IS_VISIT]}[wanted.show]
    if _needs_no_frames(wanted):
        terms.append(IN_OVERVIEW)
    if wanted.hide_replaced:
        terms.append(f"kind != {Kind.REPLACED_SCAN:d}")
    if wanted.person_id is not None:
        terms.append("person_id != ''")
        if wanted.decision is None:
            terms.append("decision = 'match'" if wanted.show == "results" else "decision IN ('match', 'check_failed')")
    if wanted.by_capture_time:
        # Results of format 1 have no capture time here if they are frames, which were written as they were made.
        terms.append("coalesce(captured_at, (SELECT time FROM events WHERE seq = marks.seq)) BETWEEN ? AND ?")
        values += _times(wanted)
    query = f"SELECT DISTINCT seq FROM {_table(wanted, list(given))} WHERE {' AND '.join(terms)}"
    return f"{query} ORDER BY seq DESC LIMIT ?", [*values, limit]


def _table(wanted: History, columns: list[str]) -> str:
    """Left to itself, SQLite's planner walks the whole journal for a rare value."""
    if wanted.show == "visits":
        return "marks INDEXED BY visits"
    by = "person" if "person_id" in columns else "_and_".join(column.removesuffix("_id") for column in columns)
    index = "_".join(filter(None, ["overview" if _needs_no_frames(wanted) else "", by and f"by_{by}"]))
    return f"marks INDEXED BY {index}" if index else "marks"


def _needs_no_frames(wanted: History) -> bool:
    """A frame that answered a check is stored as a scan."""
    return wanted.show != "results" or wanted.decision in ("check_passed", "check_failed")


def _times(wanted: History) -> list[float]:
    return [-LAST if wanted.since is None else wanted.since, LAST if wanted.until is None else wanted.until]


def _seq_bounds(journal: Database, wanted: History) -> tuple[int, int]:
    """The lowest and the highest number that an event within the wanted times can have."""
    if wanted.since is None and wanted.until is None:
        return 0, LAST
    times = _times(wanted)
    seqs = []
    if not (wanted.by_capture_time and _needs_no_frames(wanted)):
        for order in "time, seq", "time DESC, seq DESC":
            query = f"SELECT seq FROM events WHERE time BETWEEN ? AND ? ORDER BY {order} LIMIT 1"
            seqs += [seq for (seq,) in journal.rows(query, *times)]
    if wanted.by_capture_time:
        query = f"""SELECT min(seq), max(seq) FROM marks INDEXED BY overview_by_capture
            WHERE {IN_OVERVIEW} AND captured_at BETWEEN ? AND ?"""
        seqs += [seq for seq in journal.rows(query, *times)[0] if seq is not None]
    return min(seqs, default=1), max(seqs, default=0)
