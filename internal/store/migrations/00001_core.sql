-- Times are nanoseconds since 1970. Columns that hold JSON are never searched.

-- +goose Up
CREATE TABLE orgs (
    id         TEXT PRIMARY KEY,
    name       TEXT NOT NULL UNIQUE,
    created_at BIGINT NOT NULL
);

CREATE TABLE api_keys (
    id         TEXT PRIMARY KEY,
    org_id     TEXT NOT NULL REFERENCES orgs (id),
    name       TEXT NOT NULL,
    hash       TEXT NOT NULL UNIQUE,
    created_at BIGINT NOT NULL,
    revoked_at BIGINT
);

CREATE TABLE registry_logins (
    org_id     TEXT NOT NULL REFERENCES orgs (id),
    host       TEXT NOT NULL,
    username   TEXT NOT NULL,
    password   TEXT NOT NULL,
    updated_at BIGINT NOT NULL,
    PRIMARY KEY (org_id, host)
);

CREATE TABLE templates (
    id         TEXT PRIMARY KEY,
    org_id     TEXT NOT NULL REFERENCES orgs (id),
    name       TEXT NOT NULL,
    state      TEXT NOT NULL,
    checkpoint TEXT,
    spec       TEXT NOT NULL,
    image      TEXT NOT NULL,
    warm_cmd   TEXT NOT NULL,
    sandbox_id TEXT NOT NULL,
    build_log  TEXT NOT NULL,
    created_at BIGINT NOT NULL
);
CREATE INDEX templates_by_name ON templates (org_id, name, created_at);
CREATE INDEX templates_by_checkpoint ON templates (checkpoint) WHERE checkpoint IS NOT NULL;

CREATE TABLE sandboxes (
    id           TEXT PRIMARY KEY,
    org_id       TEXT NOT NULL REFERENCES orgs (id),
    launch_token TEXT,
    template_id  TEXT,
    image        TEXT NOT NULL,
    parent_id    TEXT NOT NULL,
    snapshot_id  TEXT NOT NULL,
    labels       TEXT NOT NULL,
    created_at   BIGINT NOT NULL,
    expires_at   BIGINT NOT NULL,
    spec         TEXT NOT NULL,
    state        TEXT NOT NULL,
    cause        TEXT NOT NULL,
    message      TEXT NOT NULL,
    start        TEXT NOT NULL,
    head         TEXT NOT NULL,
    checkpoint   TEXT,
    auto_resume  BOOLEAN NOT NULL,
    proof        TEXT NOT NULL,
    ended_at     BIGINT
);
CREATE INDEX sandboxes_by_age ON sandboxes (org_id, created_at);
CREATE UNIQUE INDEX sandboxes_by_token ON sandboxes (org_id, launch_token) WHERE launch_token IS NOT NULL;
CREATE INDEX sandboxes_by_checkpoint ON sandboxes (checkpoint) WHERE checkpoint IS NOT NULL;
CREATE INDEX sandboxes_live ON sandboxes (template_id) WHERE ended_at IS NULL;

-- The searchable copy of sandboxes.labels.
CREATE TABLE labels (
    sandbox_id TEXT NOT NULL REFERENCES sandboxes (id) ON DELETE CASCADE,
    org_id     TEXT NOT NULL,
    name       TEXT NOT NULL,
    value      TEXT NOT NULL,
    PRIMARY KEY (sandbox_id, name)
);
CREATE INDEX labels_by_value ON labels (org_id, name, value);

CREATE TABLE events (
    sandbox_id TEXT NOT NULL REFERENCES sandboxes (id) ON DELETE CASCADE,
    seq        BIGINT NOT NULL,
    org_id     TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    kind       TEXT NOT NULL,
    detail     TEXT NOT NULL,
    PRIMARY KEY (sandbox_id, seq)
);

CREATE TABLE execs (
    id           TEXT PRIMARY KEY,
    org_id       TEXT NOT NULL,
    sandbox_id   TEXT NOT NULL REFERENCES sandboxes (id) ON DELETE CASCADE,
    command      TEXT NOT NULL,
    argv         TEXT NOT NULL,
    timeout_ns   BIGINT NOT NULL,
    started_at   BIGINT NOT NULL,
    status       TEXT NOT NULL,
    exit_code    INTEGER NOT NULL,
    cause        TEXT NOT NULL,
    message      TEXT NOT NULL,
    stdout_bytes BIGINT NOT NULL,
    stderr_bytes BIGINT NOT NULL,
    ended_at     BIGINT
);
CREATE INDEX execs_by_sandbox ON execs (sandbox_id, started_at);
CREATE INDEX execs_running ON execs (sandbox_id) WHERE ended_at IS NULL;

-- A snapshot's id is its checkpoint's.
CREATE TABLE snapshots (
    id         TEXT PRIMARY KEY,
    org_id     TEXT NOT NULL,
    sandbox_id TEXT NOT NULL REFERENCES sandboxes (id),
    parent_id  TEXT NOT NULL,
    kind       TEXT NOT NULL,
    label      TEXT NOT NULL,
    memory     BOOLEAN NOT NULL,
    no_memory  TEXT NOT NULL,
    size_bytes BIGINT NOT NULL,
    sha256     TEXT NOT NULL,
    pause_ms   DOUBLE PRECISION NOT NULL,
    created_at BIGINT NOT NULL
);
CREATE INDEX snapshots_by_sandbox ON snapshots (sandbox_id, created_at);

CREATE TABLE exports (
    id            TEXT PRIMARY KEY,
    org_id        TEXT NOT NULL,
    sandbox_id    TEXT NOT NULL REFERENCES sandboxes (id),
    request_token TEXT,
    path          TEXT NOT NULL,
    state         TEXT NOT NULL,
    size_bytes    BIGINT NOT NULL,
    sha256        TEXT NOT NULL,
    created_at    BIGINT NOT NULL,
    UNIQUE (sandbox_id, request_token)
);
