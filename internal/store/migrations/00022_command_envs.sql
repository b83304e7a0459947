-- +goose Up

-- The environments of commands are sealed from here on, and requests name theirs by its digest.
-- No share could hide the values that go.
DELETE FROM shares WHERE EXISTS (SELECT 1 FROM command_envs);
DELETE FROM command_envs;
ALTER TABLE execs ADD COLUMN env_digest TEXT NOT NULL DEFAULT '';
