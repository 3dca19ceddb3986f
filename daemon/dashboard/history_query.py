"""The parameters by which the API's lists and exports search the journal."""

from datetime import datetime
from typing import Annotated

from msgspec import Meta

from nasion.daemon.dashboard.routing import Input
from nasion.daemon.protocol.requests import Decision, History, HistoryView
from nasion.daemon.protocol.wire import Count, Label, doc
from nasion.pipeline.errors import NasionError

_MOMENT = "seconds since 1970, or a time with its zone such as 2031-05-04T09:00:00Z"
_LATEST_S = 1e11


class Filters(Input, frozen=True):
    """Which results or visits are wanted."""

    person_id: Annotated[Label | None, doc("Only those of this person")] = None
    source_id: Annotated[Label | None, doc("Only those of this scanner")] = None
    decision: Annotated[Decision | None, doc("Only those with this outcome")] = None
    since: Annotated[str | None, doc(f"Only those from then on: {_MOMENT}")] = None
    until: Annotated[str | None, doc(f"Only those up to then: {_MOMENT}")] = None
    by_capture_time: Annotated[bool, doc("Bound when the scan was made, and not when it got its result")] = False

    def history(self, show: HistoryView, before: int | None, limit: int, hide_replaced: bool = True) -> History:
        """The request for one page."""
        return History(
            before=before,
            limit=limit,
            person_id=self.person_id,
            source_id=self.source_id,
            decision=self.decision,
            since=_seconds("since", self.since),
            until=_seconds("until", self.until),
            show=show,
            hide_replaced=hide_replaced,
            by_capture_time=self.by_capture_time,
        )


class Paging(Filters, frozen=True):
    """One page of what passes the filters."""

    before: Annotated[Count | None, doc("The `before` of the previous page")] = None
    limit: Annotated[int, Meta(ge=1, le=1000), doc("The most entries on the page")] = 100


def _seconds(name: str, text: str | None) -> float | None:
    if text is None:
        return None
    try:
        if text.replace(".", "", 1).isdecimal():
            return min(float(text), _LATEST_S)
        # An unescaped plus sign in a query arrives as a space.
        moment = datetime.fromisoformat(text[:11] + text[11:].replace(" ", "+"))
        if moment.tzinfo:
            return min(max(moment.timestamp(), 0.0), _LATEST_S)
    except ValueError:
        pass
    raise NasionError(f"`{name}` is {_MOMENT}")
