package store

import (
	"time"

	"github.com/numinous-sandbox/numinous/api"
)

// Share is the record of a share link.
type Share struct {
	Token, Org, MadeBy   string
	Kind, Key, Title     string
	Files                bool
	CreatedAt, ExpiresAt time.Time // a zero expiry is none
}

const (
	shareColumns = "token, org_id, made_by, kind, subject, title, files, created_at, expires_at"
	// selectShares finds those that work at the time $1.
	selectShares = "SELECT " + shareColumns + " FROM shares WHERE (expires_at IS NULL OR expires_at > $1) AND "
)

func (s *Share) fields() []any {
	return []any{&s.Token, &s.Org, &s.MadeBy, &s.Kind, &s.Key, &s.Title, &s.Files, nanos{&s.CreatedAt}, nanos{&s.ExpiresAt}}
}

// AddShare durably adds a share unless its org has most of them, and forgets the org's expired ones.
func (s *Store) AddShare(share *Share, most int) error {
	return s.org(share.Org).writeDurably(func(tx *session) error {
		if err := checkMaker(tx, share.MadeBy); err != nil {
			return err
		}
		if err := tx.exec("DELETE FROM shares WHERE org_id = $1 AND expires_at <= $2", share.Org, nanos{&share.CreatedAt}); err != nil {
			return err
		}
		if n, err := number(tx, "SELECT COUNT(*) FROM shares WHERE org_id = $1", share.Org); err != nil {
			return err
		} else if n >= most {
			return api.Errorf(api.WrongState, "an org may have %d share links; revoke one first", most)
		}
		return tx.exec(insert("shares", shareColumns), share.fields()...)
	})
}

// Share returns the share of any org that has a token, or nil if none works now.
func (s *Store) Share(token string, now time.Time) (*Share, error) {
	return one(s.read, (*Share).fields, selectShares+"token = $2", nanos{&now}, token)
}

// Shares returns those of an org that work now, newest first.
func (s *Store) Shares(org string, now time.Time) ([]Share, error) {
	return all(s.read, (*Share).fields, selectShares+"org_id = $2 ORDER BY created_at DESC", nanos{&now}, org)
}

// DeleteShare durably revokes a share.
func (s *Store) DeleteShare(share *Share) error {
	return s.unshared().writeDurably(func(tx *session) error { return tx.exec("DELETE FROM shares WHERE token = $1", share.Token) })
}

// trials returns a query for the keys of the trials that a share covers, given its org and key as $1 and $2.
func (s *Share) trials() string {
	if s.Kind == api.ShareRun {
		return "SELECT trial FROM trials WHERE org_id = $1 AND run = $2"
	}
	return "SELECT trial FROM trials WHERE org_id = $1 AND trial = $2"
}

// sharedTrial returns the key of a trial that a share covers and that meets a condition on $3, or "".
func (s *Store) sharedTrial(share *Share, condition, arg string) (string, error) {
	trial, err := one(s.read, scalar[string], share.trials()+" AND "+condition+" LIMIT 1", share.Org, share.Key, arg)
	if trial == nil {
		return "", err
	}
	return *trial, nil
}

// SharedTrial returns key if a share covers that trial, and otherwise "".
func (s *Store) SharedTrial(share *Share, key string) (string, error) {
	return s.sharedTrial(share, "trial = $3", key)
}

// SharedSandbox returns the trial of a sandbox if a share covers that, and otherwise "".
func (s *Store) SharedSandbox(share *Share, id string) (string, error) {
	return s.sharedTrial(share, "trial = (SELECT trial FROM attempts WHERE org_id = $1 AND sandbox_id = $3)", id)
}

// SharedStart returns a trial of a share in which a sandbox began as a checkpoint, or "".
func (s *Store) SharedStart(share *Share, checkpoint string) (string, error) {
	return s.sharedTrial(share, `EXISTS (SELECT 1 FROM attempts a JOIN sandboxes b ON b.id = a.sandbox_id
		WHERE a.org_id = $1 AND a.trial = trials.trial
		AND (b.snapshot_id = $3 OR b.template_id IN (SELECT id FROM templates WHERE checkpoint = $3)))`, checkpoint)
}

// SharedEnv returns each NAME=value that was given to a sandbox of a share, to one
// that it was forked from, or to a command of either. It may repeat some.
func (s *Store) SharedEnv(share *Share) (env []string, err error) {
	family := `WITH RECURSIVE family (id) AS (
		SELECT sandbox_id FROM attempts WHERE org_id = $1 AND trial IN (` + share.trials() + `)
		UNION SELECT b.parent_id FROM sandboxes b JOIN family f ON f.id = b.id) `
	err = each(s.read, func(spec *Spec) []any { return []any{document{spec}} }, func(spec *Spec) { env = append(env, spec.Env...) },
		family+"SELECT DISTINCT spec FROM sandboxes WHERE id IN (SELECT id FROM family)", share.Org, share.Key)
	if err != nil {
		return nil, err
	}
	given, err := commandEnv(s.read, family+"SELECT MIN(env) FROM command_envs WHERE sandbox_id IN (SELECT id FROM family) GROUP BY digest", share.Org, share.Key)
	return append(env, given...), err
}
