-- What SQLite and PostgreSQL share. Each fills in the types that start with a dollar sign.
-- Times are microseconds since 1970, in UTC. An owner's key is a hash of the org and user.

CREATE TABLE store (
    format INTEGER NOT NULL,
    -- Counts restores and changes of model, after which every process starts its indexes afresh.
    generation BIGINT NOT NULL
);

CREATE TABLE owners (
    key TEXT PRIMARY KEY,
    -- Both are null once the owner has nothing left.
    org TEXT,
    name TEXT,
    -- Counts this owner's changes, so that every process can catch its indexes up.
    revision BIGINT NOT NULL,
    -- No memory of this owner ends sooner, which lets a sweep pass the owner by.
    first_end BIGINT NOT NULL
);

CREATE TABLE memories (
    sequence $serial,
    owner TEXT NOT NULL REFERENCES owners ON DELETE CASCADE,
    id TEXT NOT NULL,
    revision BIGINT NOT NULL,
    content $content NOT NULL,
    project TEXT,
    session TEXT,
    type TEXT NOT NULL,
    source TEXT NOT NULL,
    created BIGINT NOT NULL,
    confirmed BIGINT NOT NULL,
    utc_offset INTEGER NOT NULL,
    expires BIGINT,
    valid_until BIGINT,
    retired BIGINT,
    replaced_by TEXT,
    maybe_replaced_by TEXT,
    state TEXT NOT NULL,
    sensitivity TEXT NOT NULL,
    consent INTEGER NOT NULL,
    confidence DOUBLE PRECISION NOT NULL,
    version INTEGER NOT NULL,
    corrects TEXT,
    conflicts_with TEXT NOT NULL,
    derived_from TEXT,
    UNIQUE (owner, id)
);

CREATE INDEX memories_by_revision ON memories (owner, revision);

CREATE INDEX memories_by_origin ON memories (owner, derived_from) WHERE derived_from IS NOT NULL;

CREATE TABLE embedders (
    id $serial,
    name TEXT NOT NULL,
    revision TEXT NOT NULL,
    dimension INTEGER NOT NULL,
    state TEXT NOT NULL,
    calibration $bytes,
    UNIQUE (name, revision)
);

CREATE UNIQUE INDEX one_active_embedder ON embedders (state) WHERE state = 'active';

CREATE TABLE vectors (
    memory BIGINT NOT NULL REFERENCES memories ON DELETE CASCADE,
    embedder BIGINT NOT NULL REFERENCES embedders ON DELETE CASCADE,
    owner TEXT NOT NULL,
    content $vectors NOT NULL,
    PRIMARY KEY (memory, embedder)
);

CREATE INDEX vectors_by_owner ON vectors (owner, embedder);

-- Mistakes that people report on the review page. Each database's own file adds the column `content`, and a trigger
-- by which a tombstone takes with it the flag that it names, or the flags raised in the project that it names.
CREATE TABLE flags (
    owner TEXT NOT NULL,
    id TEXT NOT NULL,
    memory TEXT NOT NULL,
    other TEXT,
    -- The key of the project, as a tombstone has it.
    part TEXT NOT NULL,
    PRIMARY KEY (owner, id),
    FOREIGN KEY (owner, memory) REFERENCES memories (owner, id) ON DELETE CASCADE,
    FOREIGN KEY (owner, other) REFERENCES memories (owner, id) ON DELETE CASCADE
);

CREATE INDEX flags_by_memory ON flags (owner, memory);

CREATE INDEX flags_by_other ON flags (owner, other);

-- Ids are random, so neither a tombstone nor the audit log says anything of a text.
CREATE TABLE tombstones (
    owner TEXT NOT NULL,
    id TEXT NOT NULL,
    reason TEXT NOT NULL,
    at BIGINT NOT NULL,
    revision BIGINT NOT NULL,
    scrubbed INTEGER NOT NULL,
    PRIMARY KEY (owner, id)
);

CREATE INDEX tombstones_by_revision ON tombstones (owner, revision);

CREATE INDEX tombstones_to_scrub ON tombstones (scrubbed) WHERE scrubbed = 0;

CREATE TABLE audit (
    owner TEXT NOT NULL,
    at BIGINT NOT NULL,
    action TEXT NOT NULL,
    effect TEXT NOT NULL,
    memory TEXT NOT NULL,
    PRIMARY KEY (owner, at, action, effect, memory)
);

-- How often the best score of a recall fell in each tenth, by day and over all owners.
CREATE TABLE scores (
    day BIGINT NOT NULL,
    tenth INTEGER NOT NULL,
    count BIGINT NOT NULL,
    PRIMARY KEY (day, tenth)
);
