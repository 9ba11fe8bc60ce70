-- Format 2. A journal can hold entries that a replica of format 1 would misread, and histories are
-- chains of turns. No row is rewritten.

-- Only leases that have run out are left. Without them, their runs can be claimed at once.
DELETE FROM replicas;

-- A replica of format 1 checks the format only as it starts. Should one come back after a freeze or a
-- partition, it finds nothing under the names that it reads runs by.
ALTER TABLE entries RENAME TO journals;
ALTER VIEW records RENAME TO run_records;

-- The turn that a run continues.
ALTER TABLE runs ADD parent bytea;
CREATE INDEX ON runs (parent) WHERE parent IS NOT NULL;

ALTER TABLE sessions DROP item_count, ADD revision bigint NOT NULL DEFAULT 0;

-- A turn's items are the blobs that it holds. A session of format 1 holds its own, under its `history`.
CREATE TABLE turns (
    id         bytea PRIMARY KEY,
    parent     bytea,
    run        bytea NOT NULL,
    tenant     text NOT NULL,
    session_id text,
    body       text NOT NULL
);
CREATE INDEX ON turns (parent);
CREATE INDEX ON turns (tenant, session_id) WHERE session_id IS NOT NULL;

-- Turns that have lost a use. Each loss is a row, so that one which commits during a check is not missed.
CREATE TABLE turns_to_check (turn bytea NOT NULL, number bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY);

-- Runs that have not reached their caller, each with its last recipient.
CREATE TABLE deliveries (
    run     bytea PRIMARY KEY REFERENCES runs ON DELETE CASCADE,
    key     bytea NOT NULL, -- a digest of the tenant and the fingerprint
    number  integer NOT NULL,
    replica bytea REFERENCES replicas ON DELETE SET NULL
);
CREATE INDEX ON deliveries (key);
CREATE INDEX ON deliveries (replica);

-- Each statement of a function sees what was committed while the one before it waited for a lock.

CREATE FUNCTION erase_turns(ids bytea[]) RETURNS void LANGUAGE sql AS $$
    WITH gone AS (DELETE FROM turns WHERE id = ANY(ids) RETURNING id, parent)
    INSERT INTO turns_to_check SELECT parent FROM gone WHERE parent IS NOT NULL EXCEPT SELECT id FROM gone;
    DELETE FROM blobs WHERE holder = ANY(ids);
$$;

-- Both of these answer whether a live run was in their way.
CREATE FUNCTION delete_run(run_id bytea, turn_id bytea, is_expiry boolean) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    gone runs;
    made_history bytea;
BEGIN
    DELETE FROM runs WHERE id = run_id AND expiry IS NOT NULL RETURNING * INTO gone;
    IF NOT FOUND THEN
        RETURN EXISTS (SELECT FROM runs WHERE id = run_id);
    END IF;
    DELETE FROM journals WHERE run = run_id;
    DELETE FROM blobs WHERE holder = run_id;
    DELETE FROM sessions WHERE made_for = run_id RETURNING history INTO made_history;
    IF FOUND THEN
        PERFORM erase_turns(ARRAY[made_history]);
    END IF;
    IF EXISTS (SELECT FROM turns WHERE id = turn_id AND NOT EXISTS (
        SELECT FROM sessions WHERE sessions.tenant = turns.tenant AND sessions.id = turns.session_id
    )) THEN
        IF is_expiry THEN
            INSERT INTO turns_to_check VALUES (turn_id);
        ELSE
            PERFORM erase_turns(ARRAY[turn_id]);
        END IF;
    END IF;
    INSERT INTO turns_to_check SELECT gone.parent WHERE gone.parent IS NOT NULL;
    RETURN false;
END $$;

CREATE FUNCTION delete_session(its_tenant text, its_id text) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    its_history bytea;
BEGIN
    DELETE FROM sessions WHERE tenant = its_tenant AND id = its_id AND live_run IS NULL
    RETURNING history INTO its_history;
    IF NOT FOUND THEN
        RETURN EXISTS (SELECT FROM sessions WHERE tenant = its_tenant AND id = its_id);
    END IF;
    PERFORM erase_turns(ARRAY(SELECT id FROM turns WHERE tenant = its_tenant AND session_id = its_id) || its_history);
    RETURN false;
END $$;

-- As in format 1, but it compares sessions by their revision, and can store a run as undelivered.
DROP FUNCTION insert_run;
CREATE FUNCTION insert_run(
    new_run runs, queued_record text, new_terms bytea[], request bytea,
    new_owner bytea, new_epoch bigint, new_upstream text, is_generating boolean,
    expected sessions, claimed sessions, limits jsonb, delivery_key bytea
) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    stored sessions;
    now_held record;
    is_granted boolean;
BEGIN
    PERFORM fill_slots(limits);

    IF EXISTS (SELECT FROM runs WHERE tenant = new_run.tenant AND request_id = new_run.request_id) THEN
        RETURN 'conflict';
    END IF;
    IF claimed.id IS NOT NULL THEN
        SELECT * INTO stored FROM sessions WHERE tenant = claimed.tenant AND id = claimed.id FOR UPDATE;
        IF (stored.history, stored.revision, stored.live_run)
            IS DISTINCT FROM (expected.history, expected.revision, expected.live_run) THEN
            RETURN 'conflict';
        END IF;
    END IF;

    SELECT count(*) FILTER (WHERE granted AND upstream = new_upstream) AS by_upstream,
           count(*) FILTER (WHERE granted AND tenant = new_run.tenant) AS by_tenant,
           count(*) FILTER (WHERE NOT granted AND upstream = new_upstream) AS queued,
           count(*) FILTER (WHERE NOT granted AND upstream = new_upstream AND tenant = new_run.tenant) AS own_queued,
           -- Fair queueing: behind the tenant's own runs, but not behind the backlog of others.
           max(turn) FILTER (WHERE upstream = new_upstream AND (granted OR tenant = new_run.tenant)) AS turn
    INTO now_held FROM slots WHERE held_until > now();

    is_granted := is_generating OR (
        (now_held.by_upstream < (limits -> 'upstreams' -> new_upstream)::numeric) IS TRUE
        AND (now_held.by_tenant >= (limits -> 'tenants' -> new_run.tenant)::numeric) IS NOT TRUE);
    IF NOT is_granted THEN
        IF now_held.queued >= (limits -> 'queue' -> 'size')::numeric
            AND now_held.own_queued >= (limits -> 'queue' -> 'share')::numeric THEN
            RETURN 'full';
        END IF;
        new_run.record := queued_record;
    END IF;

    INSERT INTO runs VALUES (new_run.*);
    INSERT INTO terms SELECT unnest(new_terms), new_run.id;
    INSERT INTO blobs VALUES (new_run.id, 0, 0, request);
    INSERT INTO heads (run, owner, epoch) VALUES (new_run.id, new_owner, new_epoch);
    INSERT INTO slots VALUES
        (new_run.id, new_upstream, new_run.tenant, coalesce(now_held.turn, 0) + 1, is_granted, is_generating);
    INSERT INTO deliveries SELECT new_run.id, delivery_key, 0, new_owner WHERE delivery_key IS NOT NULL;
    IF claimed.id IS NOT NULL THEN
        INSERT INTO sessions VALUES (claimed.*) ON CONFLICT (tenant, id)
        DO UPDATE SET live_run = claimed.live_run, made_for = claimed.made_for, body = claimed.body;
    END IF;
    RETURN CASE WHEN is_granted THEN 'granted' ELSE 'queued' END;
END $$;

-- Nor can a replica of format 1 write. A later format has only to replace this function.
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
    FOREACH name IN ARRAY ARRAY['runs', 'terms', 'journals', 'blobs', 'sessions', 'replicas', 'heads', 'slots',
        'turns', 'turns_to_check', 'deliveries'] LOOP
        EXECUTE format(
            'CREATE TRIGGER check_format BEFORE INSERT OR UPDATE OR DELETE ON %I
             FOR EACH STATEMENT EXECUTE FUNCTION check_format()', name);
    END LOOP;
END $$;
