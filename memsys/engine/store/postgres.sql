-- The second wall: whatever a query asks for, it reaches only the owner that its transaction named.
ALTER TABLE memories ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;

CREATE POLICY one_owner ON memories USING (owner = current_setting('memsys.owner', true));

ALTER TABLE vectors ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;

CREATE POLICY one_owner ON vectors USING (owner = current_setting('memsys.owner', true));

ALTER TABLE flags ADD COLUMN content TEXT NOT NULL, ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;

CREATE POLICY one_owner ON flags USING (owner = current_setting('memsys.owner', true));

-- A client can scrub nothing here, so a tombstone is born scrubbed, which spares each erasure a second commit.
CREATE FUNCTION on_tombstone() RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT AS $$ BEGIN
    DELETE FROM flags WHERE owner = new.owner AND new.id IN (id, part);
    new.scrubbed = 1;
    RETURN new;
END $$;

CREATE TRIGGER tombstone_takes_flags BEFORE INSERT ON tombstones FOR EACH ROW EXECUTE FUNCTION on_tombstone();
