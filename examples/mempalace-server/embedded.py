"""Runs a MemPalace command beside an embeddings endpoint, so that it needs no model."""

import json
import os
import subprocess
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread


class Embeddings(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        texts = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["input"]
        data = [{"index": index, "embedding": [1, 0]} for index in range(len(texts))]
        self.send_response_only(200)
        self.end_headers()
        self.wfile.write(json.dumps({"data": data}).encode())


server = HTTPServer(("127.0.0.1", 0), Embeddings)
Thread(target=server.serve_forever, daemon=True).start()
os.environ.update(
    MEMPALACE_EMBEDDING_MODEL="openai-compat",
    MEMPALACE_EMBEDDING_API_URL=f"http://127.0.0.1:{server.server_port}",
    MEMPALACE_EMBEDDING_API_MODEL="constant",
    no_proxy="127.0.0.1",
)
sys.exit(subprocess.call([sys.executable, *sys.argv[1:]]))
