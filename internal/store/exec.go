package store

import (
	"time"

	"github.com/numinous-sandbox/numinous/api"
)

// Exec is the record of one command. Its output stays with the node.
type Exec struct {
	api.Exec
	Org     string
	Timeout time.Duration
	Env     map[string]string // is kept until ForgetEnvs, and read back only in the request
}

const execColumns = `id, org_id, sandbox_id, command, argv, terminal, timeout_ns, started_at,
	status, exit_code, cause, message, stdout_bytes, stderr_bytes, ended_at, accounting`

const selectExecs = "SELECT " + execColumns + " FROM execs "

var insertExec = insert("execs", execColumns+", request, env_digest")

func (e *Exec) fields() []any {
	return append([]any{&e.ID, &e.Org, &e.SandboxID, &e.Command, document{&e.Argv}, &e.Terminal, &e.Timeout, nanos{&e.StartedAt}},
		resultFields(&e.Exec)...)
}

func resultFields(e *api.Exec) []any {
	return []any{&e.Status, &e.ExitCode, &e.Cause, &e.Message, &e.StdoutBytes, &e.StderrBytes, nanos{&e.EndedAt}, document{&e.Accounting}}
}

// AddExec records a command that is about to start, with its request if that is to be kept.
func (s *Store) AddExec(e *Exec, req *api.RunCommand) error {
	env := e.Env
	if req != nil && len(req.Env) > 0 {
		bare := *req
		env, bare.Env, req = req.Env, nil, &bare
	}
	return s.unshared().write(func(tx *session) error {
		digest, err := addEnv(tx, e.SandboxID, env)
		if err != nil {
			return err
		}
		return tx.exec(insertExec, append(e.fields(), document{req}, digest)...)
	})
}

// ExecRequest returns the request of one of an org's commands, or nil if it was not kept.
func (s *Store) ExecRequest(org, id string) (*api.RunCommand, error) {
	var env map[string]string
	req, err := named(s.read, "exec", func(req **api.RunCommand) []any { return []any{document{req}, s.read.sealed(&env)} },
		`SELECT request, env FROM execs e LEFT JOIN command_envs c ON c.sandbox_id = e.sandbox_id AND digest = env_digest
		WHERE org_id = $1 AND id = $2`, org, id)
	if err != nil {
		return nil, err
	}
	if *req != nil && env != nil {
		(*req).Env = env
	}
	return *req, nil
}

// EndExec stores a command's result, unless it has one or is unknown.
func (s *Store) EndExec(e *api.Exec) error {
	return s.unshared().write(func(tx *session) error {
		return tx.exec(`UPDATE execs SET status = $1, exit_code = $2, cause = $3, message = $4, stdout_bytes = $5,
			stderr_bytes = $6, ended_at = $7, accounting = $8 WHERE id = $9 AND ended_at IS NULL`, append(resultFields(e), e.ID)...)
	})
}

// DeleteExec forgets a command that was refused.
func (s *Store) DeleteExec(id string) error {
	return s.unshared().write(func(tx *session) error { return tx.exec("DELETE FROM execs WHERE id = $1", id) })
}

// Exec returns one of an org's commands.
func (s *Store) Exec(org, id string) (*Exec, error) {
	return named(s.read, "exec", (*Exec).fields, selectExecs+"WHERE org_id = $1 AND id = $2", org, id)
}

// Execs returns the newest of a sandbox's commands, oldest first.
func (s *Store) Execs(org, sandbox string, limit int) ([]Exec, error) {
	return newest(s, (*Exec).fields,
		selectExecs+"WHERE org_id = $1 AND sandbox_id = $2 ORDER BY started_at DESC LIMIT $3", org, sandbox, limit)
}

// RunningExecs returns the commands of a sandbox that have no result.
func (s *Store) RunningExecs(sandbox string) ([]Exec, error) {
	return all(s.read, (*Exec).fields, selectExecs+"WHERE sandbox_id = $1 AND ended_at IS NULL", sandbox)
}

// ExecsSince counts the commands that a sandbox has started since a time.
func (s *Store) ExecsSince(sandbox string, since time.Time) (int, error) {
	n, err := one(s.read, scalar[int], "SELECT COUNT(*) FROM execs WHERE sandbox_id = $1 AND started_at >= $2", sandbox, nanos{&since})
	if err != nil {
		return 0, err
	}
	return *n, nil
}
