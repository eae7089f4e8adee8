"""Lists notes after a start that computes for a while. Usage: notes.py SECONDS DATABASE [PORT]"""

import json
import sqlite3
import sys
import threading
import time
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def notes() -> bytes:
    with closing(sqlite3.connect(sys.argv[2])) as db:
        return json.dumps(db.execute("SELECT * FROM notes ORDER BY id").fetchall()).encode()


class Notes(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        body = notes()
        self.send_response(200)
        self.end_headers()
        self.wfile.write(body)


end = time.process_time() + float(sys.argv[1])
while time.process_time() < end:
    sum(range(100_000))
if sys.argv[3:]:
    threading.Thread(target=threading.Event().wait, daemon=True).start()
    ThreadingHTTPServer(("127.0.0.1", int(sys.argv[3])), Notes).serve_forever()
else:
    print(notes().decode())
