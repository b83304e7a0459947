package store_test

import (
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/numinous-sandbox/numinous/api"
	"github.com/numinous-sandbox/numinous/internal/seal"
	"github.com/numinous-sandbox/numinous/internal/store"
)

func TestACommandsEnvIsSealed(t *testing.T) {
	s, _ := open(t)
	sb := add(t, s, sandbox("a"))
	for id, env := range map[string]map[string]string{"exec_1": {"A": "made-up"}, "exec_2": {"A": "other"}, "exec_3": nil} {
		req := &api.RunCommand{Command: "true", Env: env}
		check(t, s.AddExec(&store.Exec{Org: "a", Exec: api.Exec{ID: id, SandboxID: sb.ID, StartedAt: now}}, req))
		got, err := s.ExecRequest("a", id)
		if check(t, err); !reflect.DeepEqual(got, req) || !reflect.DeepEqual(req.Env, env) {
			t.Errorf("got %+v, want %+v", got, req)
		}
	}
	_ = s.SealWith(seal.NewKey()) // which is refused
	if _, err := s.ExecRequest("a", "exec_1"); !errors.Is(err, seal.ErrWrongKey) {
		t.Errorf("another key got %v", err)
	}
}

func TestACommandsEnvGoesWithTheLastHistoryThatCouldShowIt(t *testing.T) {
	const value = "made-up-value"
	for _, last := range []string{"own", "grandchild", "attempt"} {
		s, _ := open(t)
		family := map[string]*store.Sandbox{"own": sandbox("a"), "child": sandbox("a"), "grandchild": sandbox("a"), "attempt": sandbox("a")}
		own, grandchild := family["own"], family["grandchild"]
		family["child"].ParentID, grandchild.ParentID = own.ID, family["child"].ID
		own.Labels["numinous.trial"], family["attempt"].Labels["numinous.trial"] = "t", "t"
		for _, sb := range family {
			add(t, s, sb)
		}
		add(t, s, sandbox("a")) // a stranger holds nothing back
		indexAll(t, s)
		check(t, s.AddExec(&store.Exec{Org: "a", Env: map[string]string{"A": value}, Exec: api.Exec{
			ID: "exec_1", SandboxID: own.ID, Command: "echo " + value, StartedAt: now,
		}}, nil))
		check(t, s.AddExec(&store.Exec{Org: "a", Exec: api.Exec{ID: "exec_2", SandboxID: grandchild.ID, Argv: []string{"echo", value}, StartedAt: now}}, nil))
		check(t, s.AddExec(&store.Exec{Org: "a", Exec: api.Exec{ID: "exec_3", SandboxID: family["attempt"].ID, Command: "echo " + value, StartedAt: now}}, nil))
		check(t, s.AddEvent(own.ID, api.Event{At: now, Kind: "stalled", Detail: map[string]any{"evidence": []string{"echo " + value}}}))

		want := func(copies int) {
			t.Helper()
			needed, err := s.ForgetEnvs(own.ID)
			env, envErr := s.SharedEnv(&store.Share{Org: "a", Kind: api.ShareTrial, Key: "t"})
			first, firstErr := s.Exec("a", "exec_1")
			second, secondErr := s.Exec("a", "exec_2")
			third, thirdErr := s.Exec("a", "exec_3")
			events, eventsErr := s.Events("a", own.ID, 1)
			check(t, errors.Join(err, envErr, firstErr, secondErr, thirdErr, eventsErr))
			kept := fmt.Sprint(env, first.Command, second.Argv, third.Command, events)
			if needed != (copies > 0) || strings.Count(kept, value) != copies || strings.Count(kept, "echo ") != 4 {
				t.Errorf("with %s last: needed is %v, and there is %s", last, needed, kept)
			}
		}
		for name, sb := range family {
			if name != last {
				check(t, s.Expire(sb.ID))
			}
		}
		want(5)
		check(t, s.Expire(family[last].ID))
		want(0)
	}
}

func TestACommandsEnvStaysHiddenInTheTrialOfAFork(t *testing.T) {
	s, _ := open(t)
	parent, fork, fresh := add(t, s, sandbox("a")), sandbox("a"), sandbox("a")
	fork.ParentID, fork.Labels["numinous.trial"], fresh.Labels["numinous.trial"] = parent.ID, "t", "t"
	add(t, s, fork)
	add(t, s, fresh)
	indexAll(t, s)
	check(t, s.AddExec(&store.Exec{Org: "a", Env: map[string]string{"A": "made-up"}, Exec: api.Exec{ID: "exec_1", SandboxID: parent.ID, StartedAt: now}}, nil))
	check(t, s.AddExec(&store.Exec{Org: "a", Exec: api.Exec{ID: "exec_2", SandboxID: fresh.ID, Command: "echo made-up", StartedAt: now}}, nil))
	check(t, s.Expire(parent.ID))
	for _, c := range []struct {
		expire, command string
		needed          bool
	}{{fork.ID, "echo made-up", true}, {fresh.ID, "echo [hidden]", false}} {
		check(t, s.Expire(c.expire))
		needed, err := s.ForgetEnvs(parent.ID)
		e, execErr := s.Exec("a", "exec_2")
		if check(t, errors.Join(err, execErr)); needed != c.needed || e.Command != c.command {
			t.Errorf("got %v and %q, want %+v", needed, e.Command, c)
		}
	}
}

func TestATrialsEnvsAreForgottenInOnePass(t *testing.T) {
	s, _ := open(t)
	var ids []string
	for i := range 300 {
		sb, value := sandbox("a"), fmt.Sprintf("made-up-%03d", i)
		sb.Labels["numinous.trial"] = "t"
		ids = append(ids, add(t, s, sb).ID)
		check(t, s.AddExec(&store.Exec{Org: "a", Env: map[string]string{"A": value}, Exec: api.Exec{ID: sb.ID, SandboxID: sb.ID, Command: value, StartedAt: now}}, nil))
		check(t, s.Expire(sb.ID))
	}
	indexAll(t, s)
	needed, err := s.ForgetEnvs(ids[0])
	env, envErr := s.SharedEnv(&store.Share{Org: "a", Kind: api.ShareTrial, Key: "t"})
	if check(t, errors.Join(err, envErr)); needed || len(env) > 0 {
		t.Errorf("needed is %v, and %d values are left", needed, len(env))
	}
	for _, id := range ids {
		e, err := s.Exec("a", id)
		if check(t, err); e.Command != "[hidden]" {
			t.Fatalf("a command is still %q", e.Command)
		}
	}
}
