-- Value ranges, kinds of warning, each run's own tags, and which metrics depend on more than the audio.

-- The value range that each metric declares. NULL means unbounded.
ALTER TABLE metrics ADD COLUMN minimum DOUBLE;
ALTER TABLE metrics ADD COLUMN maximum DOUBLE;

-- Version 2 stored no ranges. These are the ranges of its built-in metrics, identified by name and label.
UPDATE metrics SET minimum = ranges.minimum, maximum = ranges.maximum
FROM (
    VALUES
        (['wer', 'wer-pooled', 'wer-english', 'wer-text'], ['WER', 'Pooled WER', 'English WER', 'Text WER'], 0, NULL),
        (['wer-capped', 'wrong-stretches'], ['Capped WER', 'Wrong stretches'], 0, 100),
        (['speaker-margin'], ['Margin'], -2, 2),
        (['target-similarity', 'talker-similarity'], ['Target sim.', 'Talker sim.'], -1, 1),
        (['enrollment-similarity', 'speech-bert-score'], ['Enrollment sim.', 'SpeechBERTScore'], -1, 1),
        (['stoi', 'estoi'], ['STOI', 'ESTOI'], -1, 1),
        (['dnsmos-p808', 'utmos'], ['P.808', 'UTMOS'], 1, 5),
        (['dnsmos-sig', 'dnsmos-bak', 'dnsmos-ovrl'], ['SIG', 'BAK', 'OVRL'], 1, 5),
        (['pesq'], ['PESQ'], 1, 4.644),
        (['pesq-nb'], ['PESQ-NB'], 1, 4.549),
        (['suppression'], ['Suppression'], NULL, 100),
        (['rtf'], ['RTF'], 0, NULL)
) AS ranges(names, labels, minimum, maximum)
WHERE list_contains(ranges.names, metrics.metric) AND list_contains(ranges.labels, metrics.label);

-- The kind of each warning. Earlier versions stored only the text, so the built-in metrics' texts are classified here.
ALTER TABLE scores ADD COLUMN warning_kind VARCHAR;
UPDATE scores SET warning_kind = CASE
    WHEN warning = 'the transcript loops, which inflates WER' THEN 'recogniser-loop'
    WHEN warning LIKE 'the output is % ms %; remove the lag' THEN 'lag'
    WHEN warning LIKE 'the output has the target''s spectrogram but not its waveform%' THEN 'resynthesis'
    ELSE 'metric-warning'
END WHERE warning IS NOT NULL;

-- `trials.tags` now holds the tags of the list that was run last. Earlier versions stored only the merged tags.
CREATE TABLE run_tags (
    run VARCHAR NOT NULL,
    trial VARCHAR NOT NULL,
    tags MAP(VARCHAR, VARCHAR) NOT NULL
);
INSERT INTO run_tags SELECT run, trial, tags FROM runs JOIN trials USING (suite);
UPDATE suites SET details = NULL;  -- so that the next run replaces the merged tags

-- Whether the metric's values may depend on more than the audio. Other runs do not inherit such values.
ALTER TABLE metrics ADD COLUMN is_run_specific BOOLEAN DEFAULT false;
UPDATE metrics SET is_run_specific = true WHERE 'rtf' IN (metric, derived_from);

CREATE OR REPLACE VIEW trial_scores AS
SELECT
    run, started, coalesce(listed_as.title, suites.title) AS suite_title, panel_name, system, models,
    trial, group_id, run_tags.tags, metric, value, weight, counts, warning
FROM scores
JOIN run_tags USING (run, trial)
JOIN runs USING (run)
JOIN suites USING (suite)
JOIN trials USING (suite, trial);
