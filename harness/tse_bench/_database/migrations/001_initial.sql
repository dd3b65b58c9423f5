-- docs/results.md describes these tables and views. A released migration is never edited: add the next one.

CREATE TABLE suites (
    suite VARCHAR PRIMARY KEY,
    name VARCHAR NOT NULL,
    split VARCHAR,
    title VARCHAR NOT NULL,
    note VARCHAR NOT NULL,
    trials INTEGER NOT NULL
);

CREATE TABLE trials (
    suite VARCHAR NOT NULL,
    trial VARCHAR NOT NULL,
    position INTEGER NOT NULL,
    group_id VARCHAR NOT NULL,
    seconds DOUBLE NOT NULL,
    rate INTEGER,
    mixture VARCHAR,
    enrollment VARCHAR,
    target VARCHAR,
    interferer VARCHAR,
    text VARCHAR,
    tags MAP(VARCHAR, VARCHAR) NOT NULL
);

CREATE TABLE runs (
    run VARCHAR PRIMARY KEY,
    started TIMESTAMP NOT NULL,
    finished TIMESTAMP,
    suite VARCHAR NOT NULL,
    shard VARCHAR,
    panel VARCHAR NOT NULL,
    panel_name VARCHAR NOT NULL,
    panel_note VARCHAR NOT NULL,
    judges JSON NOT NULL,
    system VARCHAR NOT NULL,
    models VARCHAR,
    recipe JSON NOT NULL,
    resynthesised BOOLEAN NOT NULL,
    provenance JSON NOT NULL
);

CREATE TABLE metrics (
    run VARCHAR NOT NULL,
    metric VARCHAR NOT NULL,
    position INTEGER NOT NULL,
    definition VARCHAR NOT NULL,
    label VARCHAR NOT NULL,
    unit VARCHAR NOT NULL,
    direction VARCHAR,
    digits INTEGER NOT NULL,
    is_rate BOOLEAN NOT NULL,
    meaningful BOOLEAN NOT NULL
);

CREATE TABLE outputs (
    run VARCHAR NOT NULL,
    trial VARCHAR NOT NULL,
    failure VARCHAR,
    audio VARCHAR,
    seconds DOUBLE,
    rate INTEGER,
    silent BOOLEAN,
    choices JSON NOT NULL,
    timings MAP(VARCHAR, DOUBLE) NOT NULL
);

CREATE TABLE scores (
    run VARCHAR NOT NULL,
    trial VARCHAR NOT NULL,
    metric VARCHAR NOT NULL,
    value DOUBLE,
    weight DOUBLE,
    counts MAP(VARCHAR, DOUBLE),
    warning VARCHAR
);

CREATE TABLE candidates (
    run VARCHAR NOT NULL,
    trial VARCHAR NOT NULL,
    candidate VARCHAR NOT NULL,
    position INTEGER NOT NULL,
    audio VARCHAR NOT NULL,
    score DOUBLE NOT NULL
);

CREATE TABLE candidate_scores (
    run VARCHAR NOT NULL,
    trial VARCHAR NOT NULL,
    candidate VARCHAR NOT NULL,
    metric VARCHAR NOT NULL,
    value DOUBLE,
    counts MAP(VARCHAR, DOUBLE)
);

CREATE TABLE transcripts (
    run VARCHAR NOT NULL,
    trial VARCHAR NOT NULL,
    judge VARCHAR NOT NULL,
    clip VARCHAR NOT NULL,
    text VARCHAR NOT NULL
);

CREATE VIEW run_status AS
SELECT
    runs.*,
    suites.name AS suite_name,
    suites.split,
    suites.title AS suite_title,
    suites.note AS suite_note,
    suites.trials AS expected,
    coalesce(tally.done, 0) AS done,
    coalesce(tally.failed, 0) AS failed,
    coalesce(finished IS NOT NULL AND tally.done = suites.trials AND tally.failed = 0, false) AS complete
FROM runs
JOIN suites USING (suite)
LEFT JOIN (SELECT run, count(*) AS done, count(failure) AS failed FROM outputs GROUP BY run) AS tally USING (run);

CREATE VIEW trial_scores AS
SELECT
    run, started, suites.title AS suite_title, panel_name, system, models,
    trial, group_id, tags, metric, value, weight, counts, warning
FROM scores
JOIN runs USING (run)
JOIN suites USING (suite)
JOIN trials USING (suite, trial);

CREATE VIEW failures AS
SELECT run, started, suites.title AS suite_title, system, trial, failure
FROM outputs
JOIN runs USING (run)
JOIN suites USING (suite)
WHERE failure IS NOT NULL;
