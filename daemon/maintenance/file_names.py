"""Taking the file name out of a result, since a file is often named after its subject."""

from msgspec.structs import replace

from nasion.daemon.protocol.events import Result

ERASED_CAUSE = "the cause was erased when somebody was forgotten"


def shows_only_enrolled(result: Result) -> bool:
    """Whether the scan has faces, and every one matched somebody."""
    return bool(result.faces) and all(face.identity and face.identity.person_id for face in result.faces)


def without_file_name(result: Result) -> Result:
    """A result without its file name, and without its warnings and cause of rejection, which may quote the name."""
    return replace(result, source="", error=result.error and ERASED_CAUSE, warnings=[])
