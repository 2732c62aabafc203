-- Padded for the same reason as a flag.
ALTER TABLE questions ADD COLUMN padding BLOB NOT NULL DEFAULT (zeroblob(4096));

ALTER TABLE questions ADD COLUMN content TEXT NOT NULL DEFAULT '';

CREATE TRIGGER tombstone_takes_questions BEFORE INSERT ON tombstones BEGIN
    DELETE FROM questions WHERE owner = new.owner;
END;
