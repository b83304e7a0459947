package store

import (
	"encoding/hex"
	"errors"
	"fmt"
	"slices"

	"github.com/numinous-sandbox/numinous/api"
	"github.com/numinous-sandbox/numinous/internal/redact"
)

// Each environment that a sandbox's commands were given is stored once, sealed. A rerun
// needs it, and a share hides its values wherever they turn up, in forks too.

// addEnv returns the digest of an environment, or "" for an empty one.
func addEnv(tx *session, sandbox string, env map[string]string) (string, error) {
	if len(env) == 0 {
		return "", nil
	} else if tx.key == nil {
		return "", errNoKey
	}
	// It is keyed, or it would confirm a guess. fmt sorts a map.
	digest := hex.EncodeToString(tx.key.Derive(fmt.Sprintf("env %q", env)))
	return digest, tx.exec("INSERT INTO command_envs (sandbox_id, digest, env) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING",
		sandbox, digest, tx.sealed(&env))
}

// commandEnv returns each NAME=value of the environments that a query selects.
func commandEnv(s *session, query string, args ...any) (env []string, err error) {
	err = each(s, func(given *map[string]string) []any { return []any{s.sealed(given)} }, func(given *map[string]string) {
		for name, value := range *given {
			env = append(env, name+"="+value)
		}
	}, query, args...)
	return env, err
}

// withKin names the givers, which are the sandbox $1 and the other attempts of its trial, and their
// kin, which is all that descend from them and every attempt of those ones' trials. A share of
// any of the kin hides the givers' values.
const withKin = `WITH RECURSIVE givers (id) AS (
	SELECT id FROM sandboxes WHERE id = $1 UNION SELECT other.sandbox_id FROM attempts own
	JOIN attempts other ON other.org_id = own.org_id AND other.trial = own.trial WHERE own.sandbox_id = $1
), heirs (id) AS (
	SELECT id FROM givers UNION SELECT b.id FROM sandboxes b JOIN heirs h ON b.parent_id = h.id AND b.parent_id <> ''
), kin (id) AS (
	SELECT id FROM heirs UNION SELECT sandbox_id FROM attempts
	WHERE (org_id, trial) IN (SELECT org_id, trial FROM attempts WHERE sandbox_id IN (SELECT id FROM heirs))) `

// ForgetEnvs deletes the environments of the commands of a sandbox and of its trial's other attempts,
// which go together so that their kin is read once. It reports instead that they are needed while
// any of the kin has history to show.
func (s *Store) ForgetEnvs(sandbox string) (needed bool, err error) {
	if has, err := exists(s.read, "SELECT 1 FROM command_envs WHERE sandbox_id = $1 LIMIT 1", sandbox); !has || err != nil {
		return false, err
	}
	// They are listed first, so that an attempt that starts meanwhile keeps its own.
	givers, err := all(s.read, scalar[string], withKin+"SELECT id FROM givers", sandbox)
	if err != nil {
		return false, err
	}
	needed, err = exists(s.read, withKin+`SELECT 1 FROM sandboxes b WHERE id IN (SELECT id FROM kin)
		AND (NOT expired OR EXISTS (SELECT 1 FROM snapshots WHERE sandbox_id = b.id)) LIMIT 1`, sandbox)
	if needed || err != nil {
		return needed, err
	}
	env, envErr := commandEnv(s.read, withKin+"SELECT MIN(env) FROM command_envs WHERE sandbox_id IN (SELECT id FROM givers) GROUP BY digest", sandbox)
	kin, err := all(s.read, scalar[string], withKin+"SELECT id FROM kin", sandbox)
	if err := errors.Join(envErr, err); err != nil {
		return false, err
	}
	// These records stay, and no share could hide the values in them afterwards.
	secrets := redact.New(env)
	for _, id := range kin {
		if err := errors.Join(s.scrubExecs(id, secrets), s.scrubStalls(id, secrets)); err != nil {
			return false, err
		}
	}
	return false, s.sandbox(sandbox).write(func(tx *session) error {
		for _, id := range givers {
			if err := tx.exec("DELETE FROM command_envs WHERE sandbox_id = $1", id); err != nil {
				return err
			}
		}
		return nil
	})
}

func (s *Store) scrubExecs(sandbox string, secrets *redact.Secrets) error {
	fields := func(e *api.Exec) []any { return []any{&e.ID, &e.Command, document{&e.Argv}, &e.Message} }
	var changed []*api.Exec
	err := each(s.read, fields, func(e *api.Exec) {
		hidden := &api.Exec{ID: e.ID, Command: secrets.Text(e.Command), Message: secrets.Text(e.Message)}
		for _, word := range e.Argv {
			hidden.Argv = append(hidden.Argv, secrets.Text(word))
		}
		if hidden.Command != e.Command || hidden.Message != e.Message || !slices.Equal(hidden.Argv, e.Argv) {
			changed = append(changed, hidden)
		}
	}, "SELECT id, command, argv, message FROM execs WHERE sandbox_id = $1", sandbox)
	for _, e := range changed {
		err = errors.Join(err, s.sandbox(sandbox).write(func(tx *session) error {
			return tx.exec("UPDATE execs SET command = $2, argv = $3, message = $4 WHERE id = $1", fields(e)...)
		}))
	}
	return err
}

// scrubStalls sees to the only events that quote command lines.
func (s *Store) scrubStalls(sandbox string, secrets *redact.Secrets) error {
	type stall struct {
		seq    int64
		detail []byte
	}
	stalls, err := all(s.read, func(e *stall) []any { return []any{&e.seq, &e.detail} },
		"SELECT seq, detail FROM events WHERE sandbox_id = $1 AND kind = 'stalled'", sandbox)
	for _, e := range stalls {
		err = errors.Join(err, s.sandbox(sandbox).write(func(tx *session) error {
			hidden, err := secrets.JSON(e.detail)
			if err != nil {
				return err
			}
			return tx.exec("UPDATE events SET detail = $3 WHERE sandbox_id = $1 AND seq = $2", sandbox, e.seq, string(hidden))
		}))
	}
	return err
}
