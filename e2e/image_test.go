package e2e

import (
	"bytes"
	"net/http"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/numinous-sandbox/numinous/api"
	"github.com/numinous-sandbox/numinous/internal/testimage"
)

func TestImageBehavesAsUnderDocker(t *testing.T) {
	t.Parallel()
	setuid := testimage.Text("opt/setuid", "#!/bin/sh\n")
	setuid.Mode = 0o4755
	tagged := testimage.Text("opt/tagged", "")
	tagged.PAXRecords = map[string]string{"SCHILY.xattr.user.note": "kept"}
	img := testimage.Build(t,
		v1.Config{
			Env: []string{"A=image", "B=image", "C=image"}, WorkingDir: "/srv/app", User: "nobody",
			Entrypoint: []string{"sh", "-c"}, Cmd: []string{"echo entered as $(id -un) with $B"},
		},
		must(smallRoot())(t),
		testimage.Tar(t, testimage.Text("opt/gone", ""), testimage.Text("opt/opaque/old", ""),
			testimage.Text("opt/one", "shared"), testimage.Link("opt/two", "opt/one"), setuid, tagged),
		testimage.Tar(t, testimage.Text("usr/bin/.wh.bash", ""), testimage.Text("opt/.wh.gone", ""),
			testimage.Text("opt/opaque/.wh..wh..opq", ""), testimage.Text("opt/opaque/new", "")),
	)
	must(shared.Client.ImportImage(t.Context(), "dockerlike", bytes.NewReader(testimage.Save(t, img))))(t)
	must(shared.Client.PackTemplate(t.Context(), "dockerlike", "dockerlike", ""))(t)

	for _, req := range []api.CreateSandbox{{Image: "dockerlike"}, {TemplateID: "dockerlike"}} {
		req.Env, req.Entrypoint = map[string]string{"B": "create", "C": "create"}, true
		b := create(t, shared, req)
		entry := must(b.c.Execs(t.Context(), b.ID, api.LimitQuery{}))(t)[0]
		equal(t, "the entrypoint's output", b.finish(&entry).Stdout, "entered as nobody with create\n")

		e := b.exec(api.RunCommand{Command: "echo $A $B $C $PWD $(id -un)", Env: map[string]string{"C": "exec"}})
		equal(t, "defaults", e.Stdout, "image create exec /srv/app nobody\n")
		e = b.exec(api.RunCommand{Command: "echo $PWD $(id -un)", User: "root", Cwd: "/tmp"})
		equal(t, "overrides", e.Stdout, "/tmp root\n")
		b.expect("test ! -e /bin/bash && cd /opt && echo * opaque/*", "one opaque setuid tagged two opaque/new")
		b.expect("stat -c %h /opt/two; test /opt/one -ef /opt/two", "2")
		b.expect("stat -c %a /opt/setuid", "4755")
		b.expect("getfattr --only-values -n user.note /opt/tagged", "kept")
		b.put("../../tmp/relative", "x")
		b.expect("stat -c %U /tmp/relative", "nobody")
	}

	b := create(t, shared, api.CreateSandbox{Image: "dockerlike"})
	equal(t, "removed", must(b.c.RemoveImage(t.Context(), "dockerlike"))(t).Imported, true)
	b.expect("cat /opt/one", "shared")
	refused(b.c.RemoveImage(t.Context(), "dockerlike"))(t, api.NotFound)
}

func TestRegistry(t *testing.T) {
	t.Parallel()
	registry := testimage.NewRegistry(t)
	push := func(name string) string { return registry.Push(t, name+":v1", namedImage(t, name)) }
	cached, uncached := push("cached"), push("uncached")
	registry.RequireLogin("user", "right")
	s := ownServer(t, "--allow-private", registry.Host)
	c := s.Client
	// The SDK would retry a provider's fault.
	tryImage := func(name string) api.Cause {
		return call(t, s, s.Key, "POST /v1/sandboxes", `{"image": "`+name+`"}`).cause(t)
	}

	equal(t, "no login", tryImage(cached), api.UserImageAuth)
	must(c.LoginRegistry(t.Context(), registry.Host, api.RegistryLogin{Username: "user", Password: "wrong"}))(t)
	equal(t, "wrong password", tryImage(cached), api.UserImageAuth)
	must(c.LoginRegistry(t.Context(), registry.Host, api.RegistryLogin{Username: "user", Password: "right"}))(t)
	equal(t, "wrong name", tryImage(registry.Host+"/missing:v1"), api.UserImageNotFound)
	equal(t, "sandboxes left by failures", must(c.Sandboxes(t.Context(), api.SandboxQuery{}))(t).Total, 0)
	if list := call(t, s, s.Key, "GET /v1/registries", "").body; !strings.Contains(string(list), registry.Host) || strings.Contains(string(list), "right") {
		t.Errorf("the list of logins should hold the host and no password: %s", list)
	}

	late := create(t, s, api.CreateSandbox{Image: registry.Host + "/missing:v1", Wait: new(false)})
	ended := must(c.Wait(t.Context(), late.ID, ""))(t)
	equal(t, "a create that did not wait", []any{ended.State, ended.Cause}, []any{api.Failed, api.UserImageNotFound})

	create(t, s, api.CreateSandbox{Image: cached}).expect("cat /name", "cached")
	otherKey, _ := newOrg(t, s)
	equal(t, "another org's pull", call(t, s, otherKey, "POST /v1/sandboxes", `{"image": "`+cached+`"}`).cause(t), api.UserImageAuth)

	for _, outage := range []func(){func() { registry.Fail(http.StatusTooManyRequests) }, registry.Close} {
		outage()
		create(t, s, api.CreateSandbox{Image: cached}).expect("cat /name", "cached")
		equal(t, "an image that is not cached", tryImage(uncached), api.ProviderRegistry)
	}
	must(c.LogoutRegistry(t.Context(), registry.Host))(t)
	equal(t, "logins", len(must(c.Registries(t.Context()))(t)), 0)
}

func TestDestroyInterruptsAPull(t *testing.T) {
	t.Parallel()
	registry := testimage.NewRegistry(t)
	registry.Intercept(func(_ http.ResponseWriter, r *http.Request) bool {
		<-r.Context().Done()
		return true
	})
	s := ownServer(t, "--allow-private", registry.Host)
	b := create(t, s, api.CreateSandbox{Image: registry.Host + "/slow:v1", Wait: new(false)})
	waited := call(t, s, s.Key, "GET /v1/sandboxes/"+b.ID+"/wait?timeout_sec=0.1", "")
	equal(t, "state when the wait times out", decode[api.Sandbox](t, waited.body).State, api.Creating)
	refused(b.c.Run(t.Context(), b.ID, api.RunCommand{Command: "true"}))(t, api.WrongState)
	equal(t, "state", b.destroy().State, api.Terminated)
}
