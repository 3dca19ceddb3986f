"""Requests that take data out of a station for good, or put a backup in its place."""

from typing import Annotated, Literal

import msgspec

from nasion.daemon.protocol.wire import Count, Done, Edit, Label, Message, PersonId, Request, Time, doc


class Copies(Message):
    """The copies that were made of this station's data, which it cannot reach."""

    copies: Annotated[list[str], doc("The kind and path of each")]
    waiting_scans: Annotated[int, doc("Scans of anybody whose only copy is in the spool, until they get results")] = 0


class Counted(Message):
    """How many events were erased."""

    count: Annotated[int, doc("The number of events")]


class Forget(Edit[Copies]):
    """Forget a person. Reply: Copies, once the state folder holds nothing of them."""

    person_id: PersonId


class FollowGallery(Request[Copies]):
    """Tell the bus that another process edited the gallery. Reply: Copies, once the journal agrees with it."""


class NoteCopy(Request[Done]):
    """Remember where a copy of the station's data was written, so that forgetting can list it. Reply: Done."""

    kind: Annotated[Literal["recording", "backup", "export"], doc("What was written")]
    path: Annotated[Label, doc("Its absolute path")]


class Erase(Edit[Counted]):
    """Erase the events within all the bounds given, of which there must be one. Reply: Counted."""

    first: Annotated[Count | None, doc("The lowest number to erase")] = None
    last: Annotated[Count | None, doc("The highest number to erase")] = None
    since: Annotated[Time | None, doc("The earliest time to erase, in seconds since 1970")] = None
    until: Annotated[Time | None, doc("The latest time to erase, in seconds since 1970")] = None


class Restore(Edit[Done]):
    """Replace the journal and the gallery by a backup's. Only on the station's own host. Reply: Done."""

    folder: Annotated[
        str, msgspec.Meta(pattern=r"^restoring-\w+$"), doc("Where in the state folder the backup was unpacked")
    ]


MaintenanceRequest = Forget | FollowGallery | NoteCopy | Erase | Restore
MaintenanceReply = Copies | Counted
