-- All text and all vectors. A row never changes size and is never deleted, so SQLite never moves one between
-- pages, which would leave copies that only a VACUUM of the whole file removes. It is zeroed in place, and reused.
CREATE TABLE blobs (
    id INTEGER PRIMARY KEY,
    body BLOB NOT NULL
);

CREATE TABLE spare_blobs (
    size INTEGER NOT NULL,
    id INTEGER NOT NULL,
    PRIMARY KEY (size, id)
) WITHOUT ROWID;

CREATE TRIGGER spare_blob_is_zeroed AFTER INSERT ON spare_blobs BEGIN
    UPDATE blobs SET body = zeroblob(new.size) WHERE id = new.id;
END;

CREATE TRIGGER memory_frees_its_blob AFTER DELETE ON memories BEGIN
    INSERT INTO spare_blobs SELECT length(body), id FROM blobs WHERE id = old.content;
END;

CREATE TRIGGER vector_frees_its_blob AFTER DELETE ON vectors BEGIN
    INSERT INTO spare_blobs SELECT length(body), id FROM blobs WHERE id = old.content;
END;

-- A row that moves leaves copies of its first page. Later pages stay put, and are zeroed when they are freed.
ALTER TABLE flags ADD COLUMN padding BLOB NOT NULL DEFAULT (zeroblob(4096));

ALTER TABLE flags ADD COLUMN content TEXT NOT NULL DEFAULT '';

CREATE TRIGGER tombstone_takes_flags BEFORE INSERT ON tombstones BEGIN
    DELETE FROM flags WHERE owner = new.owner AND new.id IN (id, part);
END;
