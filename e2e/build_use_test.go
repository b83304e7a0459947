package e2e

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/numinous-sandbox/numinous/api"
	"github.com/numinous-sandbox/numinous/client"
	"github.com/numinous-sandbox/numinous/e2e/harness"
)

func TestRebuildSendsALargeContextOnlyIfTouched(t *testing.T) {
	t.Parallel()
	s, dir, ctx := ownServer(t, "--pool-size", "0"), t.TempDir(), t.Context()
	write := func(name, text string) { succeed(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600)) }
	write("large", strings.Repeat("x", 5<<20))
	write("note", "one")
	write(".dockerignore", "*.log")
	cache := t.TempDir()
	req := dockerfileRequest("FROM test\nARG V\nRUN --mount=target=/context echo says $(cat /context/note)")
	build := func(what, note string, wantSent bool) {
		t.Helper()
		sent := false
		req.Source.BuildArgs = map[string]string{"V": what}
		tpl := must(s.Client.BuildDir(ctx, req, dir, client.BuildOptions{CacheDir: cache, Sending: func(send func(io.Writer) error) error {
			sent = true
			return send(io.Discard)
		}}))(t)
		equal(t, what, []bool{sent, strings.Contains(tpl.BuildLog, "says "+note)}, []bool{wantSent, true})
	}
	build("at first", "one", true)
	write("ignored.log", "")
	succeed(t, s.Kill())
	succeed(t, s.Restart())
	build("untouched", "one", false)

	was := must(os.Stat(filepath.Join(dir, "note")))(t).ModTime()
	write("note", "two")
	succeed(t, os.Chtimes(filepath.Join(dir, "note"), was, was))
	build("changed, with the same size and time", "two", true)
	kept := slices.DeleteFunc(must(s.Client.BuildCache(ctx))(t), func(e api.BuildCacheEntry) bool { return e.Kind != api.CachedContext })
	equal(t, "versions kept", len(kept), 1)

	req.Source.KeptContext = &api.KeptContext{Name: "dir", Version: "1"}
	must(buildTemplate(t, s.Client, req, buildFiles{"note": "private"}))(t)
	_, other := newOrg(t, s)
	refused(other.BuildTemplate(ctx, req, nil, io.Discard))(t, api.WrongState)
}

func TestBuildsCountAgainstLimits(t *testing.T) {
	t.Parallel()
	s := ownServer(t, "--pool-size", "0")
	c, plain := s.Client, api.CreateSandbox{Image: harness.Image}
	must(c.SetLimits(t.Context(), api.SetLimits{MaxConcurrent: new(1)}))(t)
	b := create(t, s, plain)
	refused(buildTemplate(t, c, dockerfileRequest("FROM test"), nil))(t, api.OrgQuota)
	b.destroy()

	during := func(f func(cancel func())) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		_, err := c.BuildTemplate(ctx, dockerfileRequest("FROM test\nRUN echo waiting; sleep 1000"), nil, watchedLog(func(text string) {
			if text == "waiting\n" {
				f(cancel)
			}
		}))
		equal(t, "the build was cut short", err != nil && client.CauseOf(err) != api.OrgQuota, true)
	}
	during(func(cancel func()) {
		defer cancel()
		refused(c.Create(t.Context(), plain))(t, api.OrgQuota)
		refused(buildTemplate(t, c, dockerfileRequest("FROM test"), nil))(t, api.OrgQuota)
	})
	eventually(t, "its slot is free", func() bool { return must(c.Limits(t.Context()))(t).Current.Concurrent == 0 })
	during(func(func()) { succeed(t, s.Kill()) })
	succeed(t, s.Restart())
	create(t, s, plain)
}

func TestBuildWithPackageManagers(t *testing.T) {
	t.Parallel()
	n := newInternet(t)
	n.serveRepositories(t).destroy()
	req := dockerfileRequest(`FROM test AS builder
ARG INDEX
COPY ca.crt /etc/ssl/certs/ca-certificates.crt
RUN --mount=type=cache,target=/root/.cache/pip \
    pip install --cert /etc/ssl/certs/ca-certificates.crt --disable-pip-version-check --index-url "$INDEX/simple" --target /opt/lib hello

FROM test
ARG MIRROR DEBIAN_FRONTEND=noninteractive
RUN --mount=type=cache,target=/var/cache/apt,sharing=locked --mount=type=cache,target=/var/lib/apt,sharing=locked \
    set -eux; rm -rf /etc/apt/sources.list.d; echo "deb [trusted=yes] $MIRROR/apt ./" >/etc/apt/sources.list; \
    apt-get update && apt-get install -y --no-install-recommends greeting && rm -rf /var/lib/apt/lists/*
RUN groupadd -g 1000 app && useradd --no-log-init -m -u 1000 -g app -G sudo -s /bin/bash app \
 && echo 'app ALL=(ALL) NOPASSWD:ALL' >/etc/sudoers.d/app
COPY --from=builder --chown=app:app /opt/lib /opt/lib
ENV PYTHONPATH=/opt/lib
USER app
WORKDIR /home/app/src
RUN git init -q . && echo $HOME $(id -Gn) $(sudo id -un) $(umask) >seen`)
	req.Source.BuildArgs = map[string]string{"INDEX": n.https("index"), "MIRROR": n.http("index")}
	req.Network.Allow = []string{"index.example.test", strings.TrimPrefix(n.https("files"), "https://")}
	tpl := must(buildTemplate(t, n.Client, req, buildFiles{"ca.crt": n.authority}))(t)
	create(t, n.Server, api.CreateSandbox{TemplateID: tpl.ID}).
		expect("echo $(cat seen /greeting; python3 -m hello)", "/home/app app sudo root 0022 hello hello")
}
