// Serves notes after a start that computes for a while. Usage: notes.cjs SECONDS DATABASE PORT
const Database = require("better-sqlite3");
const { createServer } = require("node:http");

const [seconds, path, port] = process.argv.slice(2);
const start = process.cpuUsage();
while (process.cpuUsage(start).user < Number(seconds) * 1e6) Array.from({ length: 1e4 }, Math.sqrt);

const db = new Database(path);
const list = db.prepare("SELECT * FROM notes ORDER BY id");
createServer((_, response) => response.end(JSON.stringify(list.all()))).listen(Number(port), "127.0.0.1");
