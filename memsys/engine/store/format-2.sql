-- From format 1, on both databases. Each one's own file also gives memories the column `analysis`, for what the indexes
-- derive from a text. Where that is null or outdated, the first process to index the memory fills it in.

ALTER TABLE memories ADD COLUMN repeats TEXT;

ALTER TABLE memories ADD COLUMN overrides TEXT NOT NULL DEFAULT '';

ALTER TABLE memories ADD COLUMN amended INTEGER NOT NULL DEFAULT 0;

ALTER TABLE memories ADD COLUMN withdrawn_until BIGINT;

-- The assistant's open question in each session, which the user's next message may answer. Each database's own file
-- adds the column `content`, and a trigger by which any erasure takes the owner's questions: they may echo a memory.
CREATE TABLE questions (
    owner TEXT NOT NULL,
    session TEXT NOT NULL,
    valid_until BIGINT NOT NULL,
    PRIMARY KEY (owner, session)
);

CREATE INDEX wordings_by_memory ON memories (owner, repeats) WHERE repeats IS NOT NULL;

CREATE INDEX memories_by_session ON memories (owner, session, type);

CREATE INDEX memories_by_successor ON memories (owner, replaced_by) WHERE replaced_by IS NOT NULL;

CREATE INDEX overriding_memories ON memories (owner) WHERE overrides != '';

CREATE INDEX withdrawn_memories ON memories (owner) WHERE withdrawn_until IS NOT NULL;

CREATE INDEX owners_by_end ON owners (first_end);

CREATE INDEX tombstones_by_time ON tombstones (at, id);

CREATE INDEX IF NOT EXISTS audit_by_time ON audit (at);

-- The ledger and the rules for purging that a config last set, as JSON.
ALTER TABLE store ADD COLUMN settings TEXT NOT NULL DEFAULT '{}';
