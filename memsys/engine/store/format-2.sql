-- From format 1, on both databases.

ALTER TABLE memories ADD COLUMN repeats TEXT;

ALTER TABLE memories ADD COLUMN overrides TEXT NOT NULL DEFAULT '';

CREATE INDEX wordings_by_memory ON memories (owner, repeats) WHERE repeats IS NOT NULL;

CREATE INDEX turns_by_session ON memories (owner, session) WHERE type = 'turn';

CREATE INDEX owners_by_end ON owners (first_end);

CREATE INDEX tombstones_by_time ON tombstones (at, id);

CREATE INDEX IF NOT EXISTS audit_by_time ON audit (at);

-- The ledger and the rules for purging that a config last set, as JSON.
ALTER TABLE store ADD COLUMN settings TEXT NOT NULL DEFAULT '{}';
