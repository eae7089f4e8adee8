"""A staleproof adapter for MemPalace. Its argument is the folder that MemPalace is installed in."""

import json
import sys
import threading
from pathlib import Path
from typing import Any

from loader import sqlite_exact

module = sqlite_exact(sys.argv[1])
held: dict[str, Any] = {}
printing = threading.Lock()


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
    busy = ("is locked", "locking protocol", "changed repeatedly")
    return "busy" if any(words in str(error) for words in busy) else "other"


def serve(request: dict[str, Any]) -> None:
    reply: dict[str, object] = {"ok": None}
    try:
        if request["op"] == "open":
            backend = held["backend"] = module.SQLiteExactBackend()
            palace = str(Path(request["path"]).parent)
            held["notes"] = backend.get_collection(palace, "notes", options={"read_only": True})
        elif request["op"] == "close":
            held["backend"].close()
        else:
            reply = {"ok": answer(held["notes"], request)}
    except Exception as error:  # noqa: BLE001 - whatever escapes MemPalace is its answer
        reply = {"error": kind(error), "message": f"{type(error).__name__}: {error}"}
    with printing:
        print(json.dumps({**reply, "call": request.get("call")}), flush=True)


for request in map(json.loads, sys.stdin):
    # Requests are numbered if the backend file says `concurrent = true`.
    if "call" in request:
        threading.Thread(target=serve, args=(request,)).start()
    else:
        serve(request)
