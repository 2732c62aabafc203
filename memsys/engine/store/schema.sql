CREATE TABLE owners (
    id INTEGER PRIMARY KEY,
    org TEXT NOT NULL,
    name TEXT NOT NULL,
    -- Counts this owner's changes, so that every process can catch its indexes up.
    revision INTEGER NOT NULL,
    UNIQUE (org, name)
);

-- All text and all vectors. Rows are only appended, and erased by zeroing them in place: SQLite then
-- never moves one between pages, which would leave copies that only a VACUUM of the whole file removes.
CREATE TABLE blobs (
    id INTEGER PRIMARY KEY,
    body BLOB NOT NULL
);

-- Times are microseconds since 1970, in UTC.
CREATE TABLE memories (
    sequence INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    owner INTEGER NOT NULL REFERENCES owners,
    revision INTEGER NOT NULL,
    content INTEGER NOT NULL REFERENCES blobs,
    project TEXT,
    session TEXT,
    type TEXT NOT NULL,
    source TEXT NOT NULL,
    created INTEGER NOT NULL,
    confirmed INTEGER NOT NULL,
    utc_offset INTEGER NOT NULL,
    expires INTEGER,
    valid_until INTEGER,
    retired INTEGER,
    replaced_by TEXT,
    maybe_replaced_by TEXT,
    state TEXT NOT NULL,
    sensitivity TEXT NOT NULL,
    consent INTEGER NOT NULL,
    confidence REAL NOT NULL,
    version INTEGER NOT NULL,
    corrects TEXT,
    conflicts_with TEXT NOT NULL,
    derived_from TEXT
);
CREATE INDEX memories_by_owner ON memories (owner, revision);

CREATE TABLE models (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL,
    revision TEXT NOT NULL,
    dimension INTEGER NOT NULL,
    UNIQUE (name, revision)
);

CREATE TABLE vectors (
    memory INTEGER NOT NULL REFERENCES memories ON DELETE CASCADE,
    model INTEGER NOT NULL REFERENCES models,
    content INTEGER NOT NULL REFERENCES blobs,
    PRIMARY KEY (memory, model)
) WITHOUT ROWID;

-- Ids are random, so a tombstone says nothing of the text.
CREATE TABLE tombstones (
    id TEXT PRIMARY KEY,
    owner INTEGER NOT NULL REFERENCES owners,
    revision INTEGER NOT NULL
) WITHOUT ROWID;
CREATE INDEX tombstones_by_owner ON tombstones (owner, revision);
