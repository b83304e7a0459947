-- +goose Up

-- A step outlives its checkpoints, so before_id and after_id may name none.
-- held_at is when the first checkpoint that holds the step was taken.
CREATE TABLE steps (
    sandbox_id     TEXT NOT NULL REFERENCES sandboxes (id) ON DELETE CASCADE,
    seq            BIGINT NOT NULL,
    org_id         TEXT NOT NULL,
    held_at        BIGINT NOT NULL,
    kind           TEXT NOT NULL,
    exec_id        TEXT NOT NULL,
    exit_code      INTEGER NOT NULL,
    started_at     BIGINT NOT NULL,
    ended_at       BIGINT NOT NULL,
    cpu_ms         DOUBLE PRECISION NOT NULL,
    peak_memory    BIGINT NOT NULL,
    process_count  INTEGER NOT NULL,
    sent_bytes     BIGINT NOT NULL,
    received_bytes BIGINT NOT NULL,
    before_id      TEXT NOT NULL,
    after_id       TEXT NOT NULL,
    command        TEXT NOT NULL,
    detail         TEXT NOT NULL,
    PRIMARY KEY (sandbox_id, seq)
);
CREATE INDEX steps_by_time ON steps (sandbox_id, held_at, seq);

-- After step after_seq, the sandbox went back to just after step head_seq.
CREATE TABLE rewinds (
    sandbox_id TEXT NOT NULL REFERENCES sandboxes (id) ON DELETE CASCADE,
    org_id     TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    after_seq  BIGINT NOT NULL,
    head_seq   BIGINT NOT NULL
);
CREATE INDEX rewinds_by_time ON rewinds (sandbox_id, created_at);

CREATE TABLE samples (
    sandbox_id     TEXT NOT NULL REFERENCES sandboxes (id) ON DELETE CASCADE,
    seq            BIGINT NOT NULL,
    org_id         TEXT NOT NULL,
    created_at     BIGINT NOT NULL,
    cpu_cores      DOUBLE PRECISION NOT NULL,
    memory_bytes   BIGINT NOT NULL,
    disk_bytes     BIGINT NOT NULL,
    processes      INTEGER NOT NULL,
    sent_bytes     BIGINT NOT NULL,
    received_bytes BIGINT NOT NULL,
    PRIMARY KEY (sandbox_id, seq)
);

CREATE INDEX sandboxes_by_parent ON sandboxes (parent_id, created_at) WHERE parent_id <> '';
