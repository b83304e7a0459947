-- +goose Up

-- The environments of commands are sealed from here on, and requests name theirs by its digest.
DELETE FROM command_envs;
ALTER TABLE execs ADD COLUMN env_digest TEXT NOT NULL DEFAULT '';
