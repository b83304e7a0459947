package store

import (
	"fmt"
	"time"

	"github.com/numinous-sandbox/numinous/api"
)

// Sandbox is the record of one sandbox.
type Sandbox struct {
	ID          string
	Org         string
	LaunchToken string
	TemplateID  string
	Image       string
	ParentID    string
	SnapshotID  string // that it was forked from
	Labels      map[string]string
	CreatedAt   time.Time
	ExpiresAt   time.Time

	// UpdateSandbox writes the fields from here on.
	Spec    Spec
	State   api.State
	Cause   api.Cause
	Message string
	Start   api.Start
	// Head is the snapshot that the machine last took, or was restored from.
	Head string
	// Checkpoint holds the sandbox while it is suspended, and its disk after it has ended.
	Checkpoint string
	// AutoResume marks a sandbox that was suspended only because the server stopped.
	AutoResume bool
	Proof      *api.TeardownProof
	EndedAt    time.Time
}

const sandboxColumns = `id, org_id, launch_token, template_id, image, parent_id, snapshot_id, labels, created_at,
	expires_at, spec, state, cause, message, start, head, checkpoint, auto_resume, proof, ended_at`

const selectSandboxes = "SELECT " + sandboxColumns + " FROM sandboxes "

var insertSandbox = insert("sandboxes", sandboxColumns)

func (sb *Sandbox) fields() []any {
	return append([]any{
		&sb.ID, &sb.Org, optional{&sb.LaunchToken}, optional{&sb.TemplateID}, &sb.Image, &sb.ParentID,
		&sb.SnapshotID, document{&sb.Labels}, nanos{&sb.CreatedAt}, nanos{&sb.ExpiresAt},
	}, sb.changingFields()...)
}

func (sb *Sandbox) changingFields() []any {
	return []any{
		document{&sb.Spec}, &sb.State, &sb.Cause, &sb.Message, &sb.Start, &sb.Head,
		optional{&sb.Checkpoint}, &sb.AutoResume, document{&sb.Proof}, nanos{&sb.EndedAt},
	}
}

// AddSandbox adds a sandbox with its first event. If its launch token is taken
// it adds nothing, and returns the sandbox that has the token.
func (s *Store) AddSandbox(sb *Sandbox, event api.Event) (holder *Sandbox, err error) {
	err = s.write(func(tx *session) error {
		if holder, err = sandboxByToken(tx, sb.Org, sb.LaunchToken); holder != nil || err != nil {
			return err
		}
		// A fork needs only its snapshot, so it may outlast the template.
		if sb.TemplateID != "" && sb.SnapshotID == "" {
			if err := checkReady(tx, sb.TemplateID); err != nil {
				return err
			}
		}
		if err := tx.exec(insertSandbox, sb.fields()...); err != nil {
			return err
		}
		if err := indexLabels(tx, sb); err != nil {
			return err
		}
		return addEvent(tx, sb.ID, event)
	})
	return holder, err
}

// UpdateSandbox stores a change and the event that tells of it.
func (s *Store) UpdateSandbox(sb *Sandbox, event api.Event) error {
	return s.write(func(tx *session) error { return updateSandbox(tx, sb, event) })
}

func updateSandbox(tx *session, sb *Sandbox, event api.Event) error {
	err := tx.exec(`UPDATE sandboxes SET spec = $1, state = $2, cause = $3, message = $4, start = $5, head = $6,
		checkpoint = $7, auto_resume = $8, proof = $9, ended_at = $10 WHERE id = $11`,
		append(sb.changingFields(), sb.ID)...)
	if err != nil {
		return err
	}
	return addEvent(tx, sb.ID, event)
}

// DeleteSandbox forgets a sandbox that never ran, and frees its launch token.
func (s *Store) DeleteSandbox(id string) error {
	return s.write(func(tx *session) error { return tx.exec("DELETE FROM sandboxes WHERE id = $1", id) })
}

// Sandbox returns one of an org's sandboxes.
func (s *Store) Sandbox(org, id string) (*Sandbox, error) { return sandbox(s.read, org, id) }

func sandbox(s *session, org, id string) (*Sandbox, error) {
	return named(s, "sandbox", (*Sandbox).fields, selectSandboxes+"WHERE org_id = $1 AND id = $2", org, id)
}

// RunningSandbox is Sandbox for an operation that needs a running machine.
func (s *Store) RunningSandbox(org, id string) (*Sandbox, error) {
	sb, err := s.Sandbox(org, id)
	if err == nil && sb.State != api.Running {
		return nil, sb.Refusal()
	}
	return sb, err
}

// Refusal is the error for an operation that the sandbox's state rules out.
func (sb *Sandbox) Refusal() error {
	advice := "create a new one, or fork one of its snapshots"
	switch {
	case sb.State == api.Creating:
		advice = "wait until it is running"
	case sb.State == api.Suspended:
		advice = "resume it first"
	case sb.Cause != "":
		advice = fmt.Sprintf("it ended with %s: %s", sb.Cause, sb.Message)
	}
	return api.Errorf(api.WrongState, "sandbox %s is %s; %s", sb.ID, sb.State, advice)
}

// SandboxByToken returns the org's sandbox with that launch token, or nil.
func (s *Store) SandboxByToken(org, token string) (*Sandbox, error) {
	return sandboxByToken(s.read, org, token)
}

func sandboxByToken(s *session, org, token string) (*Sandbox, error) {
	if token == "" {
		return nil, nil
	}
	return one(s, (*Sandbox).fields, selectSandboxes+"WHERE org_id = $1 AND launch_token = $2", org, token)
}

// HasSandbox reports whether any org has a sandbox with that id.
func (s *Store) HasSandbox(id string) (bool, error) {
	return exists(s.read, "SELECT 1 FROM sandboxes WHERE id = $1", id)
}

// LiveSandboxes returns the sandboxes of every org that have not ended.
func (s *Store) LiveSandboxes() ([]Sandbox, error) {
	return all(s.read, (*Sandbox).fields, selectSandboxes+"WHERE ended_at IS NULL")
}

// Label is one name with its value.
type Label struct{ Name, Value string }

// Filter selects sandboxes. Limit is required.
type Filter struct {
	Labels        []Label
	State         api.State
	Limit, Offset int
}

// Sandboxes returns a page of an org's sandboxes, newest first, and how many match in all.
func (s *Store) Sandboxes(org string, f Filter) ([]Sandbox, int, error) {
	where, args := "WHERE org_id = $1", []any{org}
	param := func(v any) string {
		args = append(args, v)
		return fmt.Sprintf("$%d", len(args))
	}
	if f.State != "" {
		where += " AND state = " + param(f.State)
	}
	for _, l := range f.Labels {
		where += " AND id IN (SELECT sandbox_id FROM labels WHERE org_id = $1 AND name = " + param(l.Name) +
			" AND value = " + param(l.Value) + ")"
	}
	total, err := one(s.read, scalar[int], "SELECT COUNT(*) FROM sandboxes "+where, args...)
	if err != nil {
		return nil, 0, err
	}
	where += " ORDER BY created_at DESC, id LIMIT " + param(f.Limit) + " OFFSET " + param(f.Offset)
	page, err := all(s.read, (*Sandbox).fields, selectSandboxes+where, args...)
	return page, *total, err
}

// EditLabels replaces a sandbox's labels with what edit makes of them, atomically.
func (s *Store) EditLabels(org, id string, edit func(labels map[string]string) error) (labels map[string]string, err error) {
	err = s.write(func(tx *session) error {
		sb, err := sandbox(tx, org, id)
		if err != nil {
			return err
		}
		labels = sb.Labels
		if err := edit(labels); err != nil {
			return err
		}
		if err := tx.exec("UPDATE sandboxes SET labels = $2 WHERE id = $1", id, document{&labels}); err != nil {
			return err
		}
		if err := tx.exec("DELETE FROM labels WHERE sandbox_id = $1", id); err != nil {
			return err
		}
		return indexLabels(tx, sb)
	})
	return labels, err
}

func indexLabels(tx *session, sb *Sandbox) error {
	for name, value := range sb.Labels {
		err := tx.exec("INSERT INTO labels (sandbox_id, org_id, name, value) VALUES ($1, $2, $3, $4)", sb.ID, sb.Org, name, value)
		if err != nil {
			return err
		}
	}
	return nil
}
