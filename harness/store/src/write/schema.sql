CREATE TABLE IF NOT EXISTS meta (key TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS collections (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT NOT NULL UNIQUE,
    dimension INTEGER,
    created_at TEXT NOT NULL
);
CREATE TABLE IF NOT EXISTS documents (
    collection_id INTEGER NOT NULL REFERENCES collections (id) ON DELETE CASCADE,
    id TEXT NOT NULL,
    document TEXT NOT NULL,
    metadata_json TEXT NOT NULL,
    embedding BLOB NOT NULL,
    dim INTEGER NOT NULL,
    created_at TEXT NOT NULL,
    updated_at TEXT NOT NULL,
    wing TEXT AS (json_extract(metadata_json, '$.wing')),
    room TEXT AS (json_extract(metadata_json, '$.room')),
    hall TEXT AS (json_extract(metadata_json, '$.hall')),
    PRIMARY KEY (collection_id, id)
);
CREATE INDEX IF NOT EXISTS idx_documents_collection ON documents (collection_id);
CREATE VIRTUAL TABLE IF NOT EXISTS docs_fts
    USING fts5(collection_id UNINDEXED, doc_id UNINDEXED, document);
