-- Hashed terms give words away, so an analysis is a blob as a text is.
ALTER TABLE memories ADD COLUMN analysis INTEGER;

CREATE TRIGGER memory_frees_its_analysis AFTER DELETE ON memories BEGIN
    INSERT INTO spare_blobs SELECT length(body), id FROM blobs WHERE id = old.analysis;
END;

CREATE TRIGGER new_analysis_frees_the_old AFTER UPDATE OF analysis ON memories BEGIN
    INSERT INTO spare_blobs SELECT length(body), id FROM blobs WHERE id = old.analysis;
END;

-- Padded for the same reason as a flag.
ALTER TABLE questions ADD COLUMN padding BLOB NOT NULL DEFAULT (zeroblob(4096));

ALTER TABLE questions ADD COLUMN content TEXT NOT NULL DEFAULT '';

CREATE TRIGGER tombstone_takes_questions BEFORE INSERT ON tombstones BEGIN
    DELETE FROM questions WHERE owner = new.owner;
END;
