-- Version 1. The service's own times are seconds since 1970; a sample's `time` is kept as it was given.

CREATE TABLE service (
    id TEXT NOT NULL,          -- makes notice ids and MQTT client ids this service's own
    secret TEXT NOT NULL       -- with the token, signs the dashboard's cookies
);

CREATE TABLE models (
    digest TEXT PRIMARY KEY,
    columns TEXT NOT NULL,     -- JSON: the tags, then the recipe step and campaign columns
    content BLOB NOT NULL
);

CREATE TABLE batches (
    id INTEGER PRIMARY KEY,
    unit TEXT NOT NULL,
    batch TEXT NOT NULL,
    model TEXT NOT NULL REFERENCES models,
    started REAL NOT NULL,
    joined INTEGER NOT NULL DEFAULT 0, -- it was already running when the service first heard of it
    ended REAL,
    ended_by TEXT,             -- call, tag or silence
    samples INTEGER,           -- these five are filled in at the end
    scored INTEGER,
    alarmed INTEGER,
    peak_score REAL,
    fault TEXT,
    label TEXT,                -- the true cause
    onset,
    labelled_by TEXT,
    UNIQUE (unit, batch)
);
CREATE INDEX open_batches ON batches (unit) WHERE ended IS NULL;

CREATE TABLE samples (
    batch_id INTEGER NOT NULL REFERENCES batches,
    position REAL NOT NULL,    -- `time` as a number
    arrived REAL NOT NULL,
    readings TEXT NOT NULL,    -- JSON: a value for each of the model's columns
    time NOT NULL,
    phase INTEGER NOT NULL,
    score REAL,
    alarm INTEGER NOT NULL,
    tag TEXT,
    fault TEXT,
    confidence REAL,
    status TEXT NOT NULL,
    UNIQUE (batch_id, position)
);

CREATE TABLE feeds (
    unit TEXT PRIMARY KEY,
    state TEXT NOT NULL        -- JSON: the values held from a source that reports by exception
);

CREATE TABLE alarms (
    id INTEGER PRIMARY KEY,
    unit TEXT NOT NULL,
    batch TEXT,
    kind TEXT NOT NULL,
    state TEXT NOT NULL,
    active INTEGER NOT NULL,
    raised REAL NOT NULL,
    message TEXT NOT NULL,
    shelved_until REAL
);
CREATE INDEX listed_alarms ON alarms (unit) WHERE state != 'normal';

CREATE TABLE journal (
    id INTEGER PRIMARY KEY,
    alarm INTEGER NOT NULL REFERENCES alarms,
    at REAL NOT NULL,
    event TEXT NOT NULL,
    state TEXT NOT NULL,
    message TEXT NOT NULL,
    operator TEXT,
    comment TEXT
);
CREATE INDEX alarm_journal ON journal (alarm);

CREATE TABLE outlets (
    name TEXT PRIMARY KEY,
    delivered INTEGER NOT NULL -- the journal has gone out up to this entry
);

CREATE TABLE rejects (
    id INTEGER PRIMARY KEY,
    at REAL NOT NULL,
    unit TEXT NOT NULL,
    reason TEXT NOT NULL
);
