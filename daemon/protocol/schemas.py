"""The protocol's JSON Schemas. `python -m nasion.daemon.protocol.schemas FOLDER` writes them."""

import json
import sys
from pathlib import Path
from typing import Any

import msgspec

from nasion.daemon.protocol import events, frames, requests
from nasion.daemon.protocol.wire import VERSION

_UNIONS: dict[str, Any] = {
    "event": events.Event,
    "heartbeat": requests.Heartbeat,
    "subscriber-request": requests.SubscriberRequest,
    "operator-request": requests.OperatorRequest,
    "reply": requests.Reply,
    "from-source": frames.FromSource,
    "to-source": frames.ToSource,
}


def schema_files() -> dict[str, str]:
    """Each file's text, by its path in the folder."""
    files = {}
    for name, union in _UNIONS.items():
        head = {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": f"nasion {VERSION}: {name}"}
        files[f"v{VERSION}/{name}.json"] = json.dumps(head | msgspec.json.schema(union), indent=1) + "\n"
    return files


if __name__ == "__main__":
    for relative, text in schema_files().items():
        path = Path(sys.argv[1], relative)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
