-- The second wall: whatever a query asks for, it reaches only the owner that its transaction named.
ALTER TABLE memories ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;

CREATE POLICY one_owner ON memories USING (owner = current_setting('memsys.owner', true));

ALTER TABLE vectors ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;

CREATE POLICY one_owner ON vectors USING (owner = current_setting('memsys.owner', true));
