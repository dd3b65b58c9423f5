-- What a system costs. A profile belongs to a recipe, and applies to its runs on every suite.

CREATE TABLE profiles (
    profile VARCHAR PRIMARY KEY,
    made TIMESTAMP NOT NULL,
    system VARCHAR NOT NULL,
    recipe_id VARCHAR NOT NULL,
    fingerprints MAP(VARCHAR, VARCHAR) NOT NULL,  -- by part, as in the provenance of a run
    inputs VARCHAR NOT NULL,
    costs STRUCT(name VARCHAR, value DOUBLE, is_declared BOOLEAN, is_offline BOOLEAN, note VARCHAR)[] NOT NULL
);
