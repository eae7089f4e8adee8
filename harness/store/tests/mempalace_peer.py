"""MemPalace's own writer and reader, driven by one JSON list of calls on stdin."""

import json
import sys

sys.path.insert(0, sys.argv[1])
from mempalace.backends.sqlite_exact import SQLiteExactBackend


def from_text(metadata):
    """Metadata that strict JSON cannot carry travels as text."""
    return json.loads(metadata) if isinstance(metadata, str) else metadata


def as_text(metadata):
    return json.dumps(metadata, separators=(",", ":"))


backend = SQLiteExactBackend()
writes = sys.argv[3] == "write"
notes = backend.get_collection(
    sys.argv[2], "notes", create=writes, options={"read_only": not writes}
)
answers = []
for method, arguments in json.load(sys.stdin):
    if method == "metadata":
        answers.append([as_text(each) for each in notes.get(**arguments).metadatas])
        continue
    if "metadatas" in arguments:
        arguments["metadatas"] = [from_text(each) for each in arguments["metadatas"]]
    result = getattr(notes, method)(**arguments)
    if method == "query":
        answers.append(list(zip(result.ids[0], result.distances[0])))
    elif method == "lexical_search":
        answers.append([(hit.id, hit.score) for hit in result.hits])
    elif method == "get":
        answers.append([(id, len(text)) for id, text in zip(result.ids, result.documents)])
backend.close()
json.dump(answers, sys.stdout)
