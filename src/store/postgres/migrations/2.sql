-- Format 2. A journal can hold entries that a replica of format 1 would misread, and histories are
-- chains of turns. No record and no history is rewritten.

-- Only leases that have run out are left. Without them, their runs can be claimed at once.
DELETE FROM replicas;

-- A replica of format 1 checks the format only as it starts. Should one come back after a freeze or a
-- partition, it finds nothing under the names that it reads runs by.
ALTER TABLE entries RENAME TO journals;
ALTER VIEW records RENAME TO run_records;

-- The turn that a run continues.
ALTER TABLE runs ADD parent bytea;
CREATE INDEX ON runs (parent) WHERE parent IS NOT NULL;

ALTER TABLE sessions DROP item_count, ADD revision bigint NOT NULL DEFAULT 0,
    ADD used bigint NOT NULL DEFAULT 0,
    ADD terms bytea[] NOT NULL DEFAULT '{}', -- one for each label
    ADD waiting_run bytea; -- the run that waits for an answer
UPDATE sessions SET used = coalesce(substring(body FROM '"updated":([0-9]+)')::bigint, 0);
CREATE INDEX ON sessions (tenant, used, id);
CREATE INDEX ON sessions (used) WHERE live_run IS NULL;
CREATE INDEX ON sessions USING gin (terms) WHERE terms <> '{}';
CREATE INDEX ON sessions (tenant, waiting_run) WHERE waiting_run IS NOT NULL;

-- What a cancelled run adds to its session, as `Keep` in `src/run/input.rs` numbers that.
ALTER TABLE heads ADD keep smallint NOT NULL DEFAULT 1;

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

-- What is still to be done, such as a webhook's delivery, or deleting an upstream's copy of an expired run.
CREATE TABLE effects (
    id   bytea PRIMARY KEY,
    due  bigint NOT NULL,
    body text NOT NULL
);
CREATE INDEX ON effects (due);

-- Counts of settled runs and their tokens, as `Counts` in `src/run/totals.rs` orders them. Each replica
-- adds to rows of its own, so that no commit waits for another replica's.
CREATE TABLE totals (
    hour   bigint,
    names  bytea, -- a digest of the rest of the bucket
    writer bytea,
    bucket text NOT NULL,
    counts bigint[] NOT NULL,
    PRIMARY KEY (hour, names, writer)
) WITH (fillfactor = 70);

-- It saturates, since an upstream can report any number.
CREATE FUNCTION add_each(bigint[], bigint[]) RETURNS bigint[] LANGUAGE sql IMMUTABLE STRICT AS $$
    SELECT ARRAY(SELECT least(a::numeric + b, 9223372036854775807)::bigint FROM unnest($1, $2) AS _(a, b))
$$;
CREATE AGGREGATE sum_each(bigint[]) (sfunc = add_each, stype = bigint[]);

-- The upstream's response that a session goes on from. Not read as JSON, which refuses \u0000.
CREATE FUNCTION followed_response(body text) RETURNS text LANGUAGE sql IMMUTABLE AS $$
    SELECT substring(body FROM E'"follows":\\{"response":("(?:[^"\\\\]|\\\\.)*")')
$$;
CREATE INDEX ON sessions USING hash (followed_response(body)) WHERE followed_response(body) IS NOT NULL;

-- A slot now outlasts its run until `fill_slots` has counted it out, so that no commit waits for a counter.
ALTER TABLE slots DROP CONSTRAINT slots_run_fkey, DROP turn, ADD agent text NOT NULL DEFAULT '';
UPDATE slots SET agent = coalesce(substring(record FROM '"agent":"([^"]*)"'), '') FROM runs WHERE id = run;
DROP INDEX slots_upstream_idx;
CREATE INDEX ON slots (upstream, tenant, agent, run) WHERE NOT granted;
CREATE INDEX ON slots (held_until) WHERE held_until < 'infinity';

-- How many slots each kind of run holds and waits for. It changes only under the lock of `fill_slots`.
CREATE SEQUENCE turn_numbers;
CREATE TABLE lanes (
    upstream text,
    tenant   text,
    agent    text,
    held     bigint NOT NULL,
    queued   bigint NOT NULL,
    turn     bigint NOT NULL DEFAULT 0, -- a tenant's place at an upstream is the highest of its lanes
    PRIMARY KEY (upstream, tenant, agent)
) WITH (fillfactor = 10);
INSERT INTO lanes SELECT upstream, tenant, agent, count(*) FILTER (WHERE granted), count(*) FILTER (WHERE NOT granted)
FROM slots GROUP BY upstream, tenant, agent;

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

CREATE FUNCTION delete_session(its_tenant text, its_id text, last_use bigint) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    its_history bytea;
BEGIN
    DELETE FROM sessions WHERE tenant = its_tenant AND id = its_id AND live_run IS NULL AND used <= last_use
    RETURNING history INTO its_history;
    IF NOT FOUND THEN
        RETURN EXISTS (SELECT FROM sessions WHERE tenant = its_tenant AND id = its_id);
    END IF;
    PERFORM erase_turns(ARRAY(SELECT id FROM turns WHERE tenant = its_tenant AND session_id = its_id) || its_history);
    RETURN false;
END $$;

-- The next four keep the rule of `src/run/admission.rs`. Their time grows with the lanes, not with the runs.

-- Gives free slots to the runs whose turn it is, and locks the lanes until the commit. A plan that
-- was made while `slots` was small would scan it for good.
CREATE OR REPLACE FUNCTION fill_slots(limits jsonb) RETURNS void LANGUAGE plpgsql SET enable_seqscan = off AS $$
DECLARE
    next record;
BEGIN
    PERFORM pg_advisory_xact_lock('slots'::regclass::oid::bigint);
    WITH freed AS (
        DELETE FROM slots WHERE run = ANY(ARRAY(
            SELECT run FROM slots WHERE held_until < 'infinity' AND held_until <= (SELECT clock_timestamp())
            FOR UPDATE SKIP LOCKED
        )) RETURNING upstream, tenant, agent, granted
    ), counted AS (
        SELECT upstream, tenant, agent, count(*) FILTER (WHERE granted) AS held, count(*) FILTER (WHERE NOT granted) AS queued
        FROM freed GROUP BY upstream, tenant, agent
    )
    UPDATE lanes SET held = lanes.held - counted.held, queued = lanes.queued - counted.queued FROM counted
    WHERE (lanes.upstream, lanes.tenant, lanes.agent) = (counted.upstream, counted.tenant, counted.agent);
    IF FOUND THEN
        -- A lane that has a tenant's turn stays for as long as that tenant waits.
        DELETE FROM lanes WHERE held = 0 AND (upstream, tenant) NOT IN (SELECT upstream, tenant FROM lanes WHERE queued > 0);
    END IF;

    -- Only so many, since starts wait for the lock. Replicas with a queue call ten times a second.
    FOR _ IN 1..500 LOOP
        SELECT upstream, tenant, agent, oldest.run INTO next FROM (
            SELECT upstream, tenant, agent, queued, max(turn) OVER (PARTITION BY upstream, tenant) AS turn,
                has_room(limits, upstream, tenant, agent, sum(held) OVER (PARTITION BY upstream),
                    sum(held) OVER (PARTITION BY tenant), sum(held) OVER (PARTITION BY agent))
            FROM lanes
        ) lane, LATERAL (
            SELECT run FROM slots WHERE NOT granted AND (upstream, tenant, agent) = (lane.upstream, lane.tenant, lane.agent)
            ORDER BY run LIMIT 1
        ) oldest
        WHERE queued > 0 AND has_room ORDER BY turn, oldest.run LIMIT 1;
        EXIT WHEN NOT FOUND;
        -- A commit that has the row may be waiting for one that is locked here.
        UPDATE slots SET granted = true WHERE run = (SELECT run FROM slots WHERE run = next.run FOR UPDATE SKIP LOCKED);
        EXIT WHEN NOT FOUND;
        UPDATE lanes SET held = held + 1, queued = queued - 1, turn = nextval('turn_numbers')
        WHERE (upstream, tenant, agent) = (next.upstream, next.tenant, next.agent);
    END LOOP;
END $$;

CREATE FUNCTION has_room(
    limits jsonb, upstream text, tenant text, agent text, by_upstream numeric, by_tenant numeric, by_agent numeric
) RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
    SELECT (by_upstream < (limits -> 'upstreams' -> upstream)::numeric) IS TRUE
        AND (by_tenant >= (limits -> 'tenants' -> tenant)::numeric) IS NOT TRUE
        AND (by_agent >= (limits -> 'agents' -> agent)::numeric) IS NOT TRUE
$$;

-- Puts a live run in the queue of an upstream, and answers whether it has a slot at once. A former owner gets null.
CREATE FUNCTION requeue(run_id bytea, its_epoch bigint, new_upstream text, limits jsonb)
RETURNS boolean LANGUAGE plpgsql SET enable_seqscan = off AS $$
DECLARE
    old slots;
    was_waiting boolean;
BEGIN
    PERFORM pg_advisory_xact_lock('slots'::regclass::oid::bigint);
    SELECT slots.* INTO old FROM slots JOIN heads USING (run)
    WHERE run = run_id AND epoch = its_epoch AND held_until = 'infinity' FOR UPDATE OF slots;
    IF NOT FOUND THEN
        RETURN NULL;
    END IF;
    UPDATE lanes SET held = held - old.granted::int, queued = queued - (NOT old.granted)::int
    WHERE (upstream, tenant, agent) = (old.upstream, old.tenant, old.agent);
    UPDATE slots SET upstream = new_upstream, granted = false WHERE run = run_id;
    was_waiting := EXISTS (SELECT FROM lanes WHERE (upstream, tenant) = (new_upstream, old.tenant) AND queued > 0);
    INSERT INTO lanes VALUES (new_upstream, old.tenant, old.agent, 0, 1,
        CASE WHEN was_waiting THEN 0 ELSE nextval('turn_numbers') END)
    ON CONFLICT (upstream, tenant, agent) DO UPDATE SET queued = lanes.queued + 1, turn = greatest(lanes.turn, excluded.turn);
    PERFORM fill_slots(limits);
    RETURN (SELECT granted FROM slots WHERE run = run_id);
END $$;

-- Stores a run after `fill_slots`, and answers 'granted', 'queued', 'full' or 'conflict'.
DROP FUNCTION insert_run;
CREATE FUNCTION insert_run(
    new_run runs, queued_record text, new_terms bytea[], request bytea,
    new_owner bytea, new_epoch bigint, new_upstream text, new_agent text, is_generating boolean,
    expected sessions, claimed sessions, limits jsonb, max_queued bigint, queue_share bigint, delivery_key bytea
) RETURNS text LANGUAGE plpgsql SET enable_seqscan = off AS $$
DECLARE
    stored sessions;
    counts record;
    is_granted boolean;
BEGIN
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

    SELECT coalesce(sum(held) FILTER (WHERE upstream = new_upstream), 0) AS by_upstream,
           coalesce(sum(held) FILTER (WHERE tenant = new_run.tenant), 0) AS by_tenant,
           coalesce(sum(held) FILTER (WHERE agent = new_agent), 0) AS by_agent,
           coalesce(sum(queued) FILTER (WHERE upstream = new_upstream), 0) AS queued,
           coalesce(sum(queued) FILTER (WHERE upstream = new_upstream AND tenant = new_run.tenant), 0) AS own_queued
    INTO counts FROM lanes;

    is_granted := is_generating OR has_room(
        limits, new_upstream, new_run.tenant, new_agent, counts.by_upstream, counts.by_tenant, counts.by_agent);
    IF NOT is_granted THEN
        IF counts.queued >= max_queued AND counts.own_queued >= queue_share THEN
            RETURN 'full';
        END IF;
        new_run.record := queued_record;
    END IF;

    INSERT INTO runs VALUES (new_run.*);
    INSERT INTO terms SELECT unnest(new_terms), new_run.id;
    INSERT INTO blobs VALUES (new_run.id, 0, 0, request);
    INSERT INTO heads (run, owner, epoch) VALUES (new_run.id, new_owner, new_epoch);
    INSERT INTO slots (run, upstream, tenant, agent, granted, generating)
    VALUES (new_run.id, new_upstream, new_run.tenant, new_agent, is_granted, is_generating);
    -- A tenant that begins to wait goes behind those that do already.
    INSERT INTO lanes VALUES (new_upstream, new_run.tenant, new_agent, is_granted::int, (NOT is_granted)::int,
        CASE WHEN NOT is_granted AND counts.own_queued = 0 THEN nextval('turn_numbers') ELSE 0 END)
    ON CONFLICT (upstream, tenant, agent) DO UPDATE
    SET held = lanes.held + excluded.held, queued = lanes.queued + excluded.queued, turn = greatest(lanes.turn, excluded.turn);
    INSERT INTO deliveries SELECT new_run.id, delivery_key, 0, new_owner WHERE delivery_key IS NOT NULL;
    IF claimed.id IS NOT NULL THEN
        INSERT INTO sessions VALUES (claimed.*) ON CONFLICT (tenant, id)
        DO UPDATE SET revision = claimed.revision, live_run = claimed.live_run, made_for = claimed.made_for,
            used = claimed.used, waiting_run = claimed.waiting_run, body = claimed.body;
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
        'turns', 'turns_to_check', 'deliveries', 'effects', 'lanes', 'totals'] LOOP
        EXECUTE format(
            'CREATE TRIGGER check_format BEFORE INSERT OR UPDATE OR DELETE ON %I
             FOR EACH STATEMENT EXECUTE FUNCTION check_format()', name);
    END LOOP;
END $$;
