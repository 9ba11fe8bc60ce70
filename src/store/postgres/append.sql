-- Applies each commit whose owner and position are right, and returns the numbers of those.
WITH commits AS (
    SELECT * FROM unnest($2::int[], $3::bytea[], $4::bigint[], $5::bigint[], $6::bigint[], $7::bool[], $8::bool[])
        AS _(number, run, epoch, after, last, seals, finishes)
), continued AS (
    UPDATE heads SET batch = $1, last = coalesce(c.last, heads.last), sealed = sealed OR c.seals
    FROM commits c
    WHERE NOT c.finishes AND heads.run = c.run AND heads.epoch = c.epoch AND batch < $1
        AND (c.after IS NULL OR (heads.last = c.after AND NOT sealed))
    RETURNING c.number, c.run
), finished AS (
    DELETE FROM heads USING commits c
    WHERE c.finishes AND heads.run = c.run AND heads.epoch = c.epoch AND batch < $1
        AND (c.after IS NULL OR (heads.last = c.after AND NOT sealed))
    RETURNING c.number, c.run
), accepted AS (
    TABLE continued UNION ALL TABLE finished
), new_entries AS (
    INSERT INTO journals
    SELECT run, last, weight, body
    FROM unnest($9::int[], $10::bigint[], $11::bigint[], $12::bytea[]) AS _(number, last, weight, body)
    JOIN accepted USING (number)
), new_blobs AS (
    INSERT INTO blobs
    SELECT holder, place, part, data
    FROM unnest($13::int[], $14::bytea[], $15::bigint[], $16::bigint[], $17::bytea[])
        AS _(number, holder, place, part, data)
    WHERE number IN (SELECT number FROM accepted)
), new_records AS (
    SELECT run, expiry, generating, record
    FROM unnest($18::int[], $19::bigint[], $20::bool[], $21::text[]) AS _(number, expiry, generating, record)
    JOIN accepted USING (number)
), changed_runs AS (
    UPDATE runs SET expiry = r.expiry, record = r.record FROM new_records r WHERE runs.id = r.run
), changed_slots AS (
    UPDATE slots SET generating = r.generating, held_until = least(held_until, CASE
        WHEN r.run IN (SELECT run FROM finished) THEN '-infinity'
        -- A cancel that is slow to reach the upstream must not hold up the queue.
        WHEN r.expiry IS NOT NULL THEN now() + interval '10 s' END)
    FROM new_records r WHERE slots.run = r.run
), new_terms AS (
    SELECT term, run FROM unnest($22::int[], $23::bytea[]) AS _(number, term) JOIN accepted USING (number)
), dropped_terms AS (
    DELETE FROM terms WHERE run IN (SELECT run FROM new_records) AND (term, run) NOT IN (TABLE new_terms)
), added_terms AS (
    INSERT INTO terms TABLE new_terms ON CONFLICT DO NOTHING
), changed_sessions AS (
    INSERT INTO sessions
    SELECT (json_populate_record(NULL::sessions, session::json)).*
    FROM unnest($24::int[], $25::text[]) AS _(number, session)
    WHERE number IN (SELECT number FROM accepted)
    ON CONFLICT (tenant, id) DO UPDATE SET history = excluded.history, revision = excluded.revision,
        live_run = excluded.live_run, made_for = excluded.made_for, used = excluded.used,
        waiting_run = excluded.waiting_run, body = excluded.body
), new_turns AS (
    INSERT INTO turns
    SELECT (json_populate_record(NULL::turns, turn::json)).*
    FROM unnest($26::int[], $27::text[]) AS _(number, turn)
    WHERE number IN (SELECT number FROM accepted)
    ON CONFLICT DO NOTHING
), new_effects AS (
    INSERT INTO effects
    SELECT id, due, body FROM unnest($28::int[], $29::bytea[], $30::bigint[], $31::text[]) AS _(number, id, due, body)
    WHERE number IN (SELECT number FROM accepted)
    ON CONFLICT DO NOTHING
), added_totals AS (
    INSERT INTO totals
    SELECT hour, names, writer, min(bucket), sum_each(counts)
    FROM unnest($32::int[], $33::text[]) AS _(number, total), json_populate_record(NULL::totals, total::json)
    WHERE number IN (SELECT number FROM accepted)
    GROUP BY hour, names, writer ORDER BY hour, names
    ON CONFLICT (hour, names, writer) DO UPDATE SET counts = add_each(totals.counts, excluded.counts)
)
SELECT number FROM accepted
