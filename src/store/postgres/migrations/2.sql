-- Format 2. A journal can hold entries that a replica of format 1 would misread. No row changes.

-- Only leases that have run out are left. Without them, their runs can be claimed at once.
DELETE FROM replicas;

-- A replica of format 1 checks the format only as it starts. Should one come back after a freeze or a
-- partition, it finds nothing under the names that it reads runs by.
ALTER TABLE entries RENAME TO journals;
ALTER VIEW records RENAME TO run_records;

-- Nor can it write. A later format has only to replace this function.
CREATE FUNCTION check_format() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF current_setting('continuo.format', true) IS DISTINCT FROM '2' THEN
        RAISE EXCEPTION 'the store has format 2, and this connection has not SET continuo.format = 2';
    END IF;
    RETURN NULL;
END $$;

DO $$
DECLARE
    name text;
BEGIN
    FOREACH name IN ARRAY ARRAY['runs', 'terms', 'journals', 'blobs', 'sessions', 'replicas', 'heads', 'slots'] LOOP
        EXECUTE format(
            'CREATE TRIGGER check_format BEFORE INSERT OR UPDATE OR DELETE ON %I
             FOR EACH STATEMENT EXECUTE FUNCTION check_format()', name);
    END LOOP;
END $$;
