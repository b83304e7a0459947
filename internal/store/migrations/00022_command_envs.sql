-- +goose Up

-- The environments of commands are sealed from here on, and requests name theirs by its digest.
-- No share could hide the values that go.
DELETE FROM shares WHERE org_id IN (SELECT b.org_id FROM sandboxes b JOIN command_envs c ON c.sandbox_id = b.id);
DELETE FROM command_envs;
ALTER TABLE execs ADD COLUMN env_digest TEXT NOT NULL DEFAULT '';
