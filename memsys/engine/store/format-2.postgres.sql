ALTER TABLE memories ADD COLUMN analysis BYTEA;

ALTER TABLE questions ADD COLUMN content TEXT NOT NULL, ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;

CREATE POLICY one_owner ON questions USING (owner = current_setting('memsys.owner', true));

CREATE FUNCTION take_questions() RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT AS $$ BEGIN
    DELETE FROM questions WHERE owner = new.owner;
    RETURN new;
END $$;

CREATE TRIGGER tombstone_takes_questions BEFORE INSERT ON tombstones FOR EACH ROW EXECUTE FUNCTION take_questions();
