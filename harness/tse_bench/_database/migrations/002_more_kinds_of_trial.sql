-- More talkers, absent targets, languages, 8 kHz originals, notes on odd audio, oracle systems, and the order of runs.

ALTER TABLE trials ADD COLUMN other_interferers VARCHAR[] DEFAULT [];
ALTER TABLE trials ADD COLUMN target_absent BOOLEAN DEFAULT false;
ALTER TABLE trials ADD COLUMN language VARCHAR;
ALTER TABLE trials ADD COLUMN narrow MAP(VARCHAR, VARCHAR) DEFAULT MAP {};  -- by clip: the digest of its 8 kHz samples
ALTER TABLE trials ADD COLUMN notes VARCHAR[] DEFAULT [];

ALTER TABLE outputs ADD COLUMN narrow VARCHAR;
ALTER TABLE outputs ADD COLUMN notes VARCHAR[] DEFAULT [];
ALTER TABLE candidates ADD COLUMN narrow VARCHAR;

ALTER TABLE runs ADD COLUMN oracle BOOLEAN DEFAULT false;

-- When the user made a run's outputs. A rescore takes that time from the run that it scores again.
ALTER TABLE runs ADD COLUMN made TIMESTAMP;
ALTER TABLE runs ADD COLUMN rescored VARCHAR;
-- A hash of the recipe as it was run, which outlives the removal of paths from exports. `migrate` fills it in.
ALTER TABLE runs ADD COLUMN recipe_id VARCHAR;
-- What the run called its suite, where that is not what the table `suites` says.
ALTER TABLE runs ADD COLUMN listed_as STRUCT(name VARCHAR, split VARCHAR, title VARCHAR, note VARCHAR);
-- A hash of the tags and notes that were last merged into the suite's trials.
ALTER TABLE suites ADD COLUMN details VARCHAR;

ALTER TABLE metrics ADD COLUMN judged BOOLEAN DEFAULT false;
ALTER TABLE metrics ADD COLUMN target_absent BOOLEAN DEFAULT false;
ALTER TABLE metrics ADD COLUMN derived_from VARCHAR;

-- Version 1 did not mark rescores. One is a run of a recipe in which no extractor took part.
UPDATE runs SET made = coalesce(
    (
        SELECT max(source.started) FROM run_status AS source
        WHERE runs.recipe::VARCHAR != '{}' AND (runs.provenance -> 'parts')::VARCHAR NOT LIKE '%"extractor ''%'
        AND (source.provenance -> 'parts')::VARCHAR LIKE '%"extractor ''%'
        AND source.complete AND source.started < runs.started AND source.suite = runs.suite
        AND source.system = runs.system AND source.recipe::VARCHAR = runs.recipe::VARCHAR
    ),
    started
);

-- It stored which judges a run used, but not for which metrics; and it let a rate have any values.
UPDATE metrics SET
    judged = metric NOT IN ('si-sdr', 'si-sdri', 'wrong-speaker', 'estoi', 'pesq')
        AND run IN (SELECT run FROM runs WHERE (provenance -> 'parts')::VARCHAR LIKE '%"judge ''%'),
    is_rate = is_rate AND definition NOT IN (
        SELECT definition FROM scores JOIN metrics USING (run, metric) WHERE is_rate AND value NOT IN (0, 100)
    );

CREATE OR REPLACE VIEW run_status AS
SELECT
    runs.* EXCLUDE (listed_as),
    coalesce(listed_as.name, suites.name) AS suite_name,
    if(listed_as IS NULL, suites.split, listed_as.split) AS split,
    coalesce(listed_as.title, suites.title) AS suite_title,
    coalesce(listed_as.note, suites.note) AS suite_note,
    suites.trials AS expected,
    coalesce(tally.done, 0) AS done,
    coalesce(tally.failed, 0) AS failed,
    coalesce(finished IS NOT NULL AND tally.done = suites.trials AND tally.failed = 0, false) AS complete
FROM runs
JOIN suites USING (suite)
LEFT JOIN (SELECT run, count(*) AS done, count(failure) AS failed FROM outputs GROUP BY run) AS tally USING (run);

CREATE OR REPLACE VIEW trial_scores AS
SELECT
    run, started, coalesce(listed_as.title, suites.title) AS suite_title, panel_name, system, models,
    trial, group_id, tags, metric, value, weight, counts, warning
FROM scores
JOIN runs USING (run)
JOIN suites USING (suite)
JOIN trials USING (suite, trial);

CREATE OR REPLACE VIEW failures AS
SELECT run, started, coalesce(listed_as.title, suites.title) AS suite_title, system, trial, failure
FROM outputs
JOIN runs USING (run)
JOIN suites USING (suite)
WHERE failure IS NOT NULL;
