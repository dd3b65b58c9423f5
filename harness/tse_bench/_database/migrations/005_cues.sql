-- A hash of the trial's cues, which is NULL if it has none. Numbers and texts are also among its tags.
ALTER TABLE trials ADD COLUMN cues VARCHAR;
