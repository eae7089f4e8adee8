"""A staleproof adapter for MemPalace. Its argument is the folder that MemPalace is installed in."""

import json
import sys
from pathlib import Path
from typing import Any

from loader import sqlite_exact

module = sqlite_exact(sys.argv[1])


def answer(collection: Any, request: dict[str, Any]) -> object:
    if request["op"] == "count":
        return collection.count()
    if request["op"] == "nearest":
        hits = collection.query(query_embeddings=[request["vector"]], n_results=request["k"])
        rows = zip(hits.ids[0], hits.documents[0], hits.distances[0])
        return [{"id": id, "text": text, "distance": distance} for id, text, distance in rows]
    found = collection.get(ids=request.get("ids"))
    return [{"id": id, "text": text} for id, text in zip(found.ids, found.documents)]


def kind(error: Exception) -> str:
    if "incomplete WAL sidecar set" in str(error):
        return "refused"
    busy = ("locked", "locking protocol", "changed repeatedly")
    return "busy" if any(words in str(error) for words in busy) else "other"


for line in sys.stdin:
    request = json.loads(line)
    reply: dict[str, object] = {"ok": None}
    try:
        if request["op"] == "open":
            backend = module.SQLiteExactBackend()
            palace = str(Path(request["path"]).parent)
            notes = backend.get_collection(palace, "notes", options={"read_only": True})
        elif request["op"] == "close":
            backend.close()
        else:
            reply = {"ok": answer(notes, request)}
    except Exception as error:  # noqa: BLE001 - whatever escapes MemPalace is its answer
        reply = {"error": kind(error), "message": f"{type(error).__name__}: {error}"}
    print(json.dumps(reply), flush=True)
