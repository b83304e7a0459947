package e2e

import (
	"bytes"
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/numinous-sandbox/numinous/api"
	"github.com/numinous-sandbox/numinous/client"
	"github.com/numinous-sandbox/numinous/e2e/harness"
	"github.com/numinous-sandbox/numinous/internal/testimage"
)

var withDocker = api.Runtime{Plane: api.PlaneGVisor, RunMode: api.RunModeDocker}

// dockerServer has the image for containers, and lets sandboxes reach listed.
func dockerServer(t *testing.T, flags ...string) *harness.Server {
	t.Helper()
	s := startServer(t, harness.Options{NoImage: true, Flags: append(flags, "--allow-private", listed.Listener.Addr().String())})
	must(s, s.ImportShell(t.Context()))(t)
	return s
}

func dockerBox(t *testing.T, s *harness.Server) box {
	t.Helper()
	return create(t, s, api.CreateSandbox{Image: harness.ShellImage, Runtime: withDocker})
}

// listedFromInside is where a sandbox finds listed.
func listedFromInside() string {
	return fmt.Sprint("198.18.0.1:", listed.Listener.Addr().(*net.TCPAddr).Port)
}

func (b box) fails(script, saying string) {
	b.t.Helper()
	if e := b.exec(api.RunCommand{Command: script, TimeoutSec: 120}); e.ExitCode == 0 || !strings.Contains(e.Stderr, saying) {
		b.t.Errorf("%s: exit %d, and not a failure with %q: %s%s", script, e.ExitCode, saying, e.Stdout, e.Stderr)
	}
}

// diskSnapshot takes a snapshot that must lack memory because of a container.
func (b box) diskSnapshot() string {
	b.t.Helper()
	snap := must(b.c.Snapshot(b.t.Context(), b.ID, ""))(b.t)
	if snap.Memory || !strings.Contains(snap.NoMemoryReason, "network namespace") {
		b.t.Fatalf("the snapshot has memory %v, because %q", snap.Memory, snap.NoMemoryReason)
	}
	return snap.ID
}

func TestDocker(t *testing.T) {
	t.Parallel()
	hub := testimage.NewRegistry(t)
	s := dockerServer(t, "--registry-mirror", "http://"+hub.Host)
	for name, test := range map[string]func(*testing.T, *harness.Server){
		"Compose":           testComposeOnGVisor,
		"Pulls":             func(t *testing.T, s *harness.Server) { testDockerPulls(t, s, hub) },
		"WithoutContainers": testExactWithoutContainers,
		"Templates":         testDockerTemplates,
		"Refusals":          testDockerRefusals,
	} {
		t.Run(name, func(t *testing.T) { test(t, s) })
	}
}

// With no network namespace but the first, a checkpoint is exact: the daemon, its bridges
// and their rules go on in a copy.
func testExactWithoutContainers(t *testing.T, s *harness.Server) {
	b := dockerBox(t, s)
	equal(t, "runtime", []string{b.Plane, b.RunMode}, []string{api.PlaneGVisor, api.RunModeDocker})
	equal(t, "ROMs and volumes", len(b.ROMs)+len(b.Volumes), 0)
	if b.Start == api.Booted {
		t.Error("it did not start from a checkpoint with dockerd up")
	}
	equal(t, "as another user", b.exec(api.RunCommand{Command: "docker ps -q", User: "1000"}).ExitCode, 0)
	b.sh("docker network create own && docker run -d --name host --network host shell httpd -f -p 81 -h /etc")
	b.await("wget -qO- localhost:81/passwd")
	const identity = "cat /var/run/docker.pid; docker inspect -f '{{.State.StartedAt}}' host"
	before := b.sh(identity)

	fork := b.forkSnapshot(b.snapshot())
	fork.expect(identity, before)
	fork.sh("wget -qO- localhost:81/passwd")
	fork.expect("docker run --rm --network own shell wget -qO- "+listedFromInside(), "outside")
}

func testDockerPulls(t *testing.T, s *harness.Server, hub *testimage.Registry) {
	img := testimage.Build(t, v1.Config{Cmd: []string{"cat", "/greeting"}},
		must(harness.ShellRoot(t.Context()))(t), testimage.Tar(t, testimage.Text("greeting", "hello")))
	hub.Push(t, "library/greeter:1", img)
	b := create(t, s, api.CreateSandbox{Image: harness.ShellImage, Runtime: withDocker, Network: api.Network{Allow: []string{"192.0.2.1"}}})
	allow := func(entries ...string) { must(b.c.SetNetwork(t.Context(), b.ID, api.Network{Allow: entries}))(t) }

	b.fails("docker pull greeter:1", "registry-1.docker.io")
	equal(t, "requests to the registry", hub.Requests("/greeter/"), 0)
	allow("preset:docker")
	b.expect("docker run --rm greeter:1", "hello")
	b.expect("docker inspect -f '{{.Id}}' greeter:1", must(img.ConfigName())(t).String())

	// The allowlist binds containers.
	fetch := "docker run --rm greeter:1 wget -qO- " + listedFromInside()
	b.fails(fetch, "refused")
	allow(listedFromInside())
	b.expect(fetch, "outside")
	denied := must(b.c.Network(t.Context(), b.ID, api.NetworkQuery{Denied: true}))(t).Remotes
	for _, want := range []string{"registry-1.docker.io:5053", listedFromInside()} {
		if !slices.ContainsFunc(denied, func(r api.NetworkRemote) bool { return r.Remote == want }) {
			t.Errorf("the denials lack %s: %+v", want, denied)
		}
	}

	asked := hub.Requests("/greeter/")
	second := dockerBox(t, s)
	second.sh("docker pull greeter:1")
	equal(t, "requests after a second sandbox's pull", hub.Requests("/greeter/"), asked)

	// Only the org's own sandboxes with Docker see its images, each under its own name.
	config := "/blobs/" + must(img.ConfigName())(t).String()
	const mirror = "wget -qO- http://198.18.0.1:5053/v2/library/"
	second.sh(mirror + "greeter" + config)
	second.fails(mirror+"shell"+config, "404")
	create(t, s, api.CreateSandbox{Image: harness.ShellImage}).fails(mirror+"greeter"+config, "refused")
	_, other := newOrg(t, s)
	must(other.ImportImage(t.Context(), "own", bytes.NewReader(must(harness.ShellRoot(t.Context()))(t))))(t)
	adopt(t, other, must(other.Create(t.Context(), api.CreateSandbox{Image: "own", Runtime: withDocker}))(t)).fails(mirror+"greeter"+config, "404")
}

func testDockerTemplates(t *testing.T, s *harness.Server) {
	// A template without Docker gains it, and keeps its processes.
	must(s.Client.PackTemplate(t.Context(), "plain", harness.ShellImage, "httpd -p 81 -h /etc"))(t)
	create(t, s, api.CreateSandbox{TemplateID: "plain"}).fails("mount -t tmpfs x /tmp", "denied")
	create(t, s, api.CreateSandbox{TemplateID: "plain", Runtime: withDocker}).sh("wget -qO- localhost:81/passwd && docker ps")
	refused(s.Client.Create(t.Context(), api.CreateSandbox{TemplateID: "plain", Runtime: api.Runtime{Plane: api.PlaneMicroVM}}))(t, api.Unsupported)

	must(s.Client.Pack(t.Context(), api.PackTemplate{
		Name: "pulled", Runtime: withDocker, Source: api.TemplateSource{Type: api.SourceImage, Image: harness.ShellImage, WarmCmd: "docker pull shell"},
	}))(t)
	b := create(t, s, api.CreateSandbox{TemplateID: "pulled", VCPU: 1, Network: api.Network{Egress: api.EgressDeny}})
	equal(t, "run mode", b.RunMode, api.RunModeDocker)
	b.expect("docker run --rm shell echo offline", "offline")

	// The daemons came with the checkpoint. What they start is no tool call, even the first time.
	for _, snap := range must(b.c.Snapshots(t.Context(), b.ID, api.LimitQuery{}))(t) {
		if snap.Kind == "pre_exec" {
			t.Errorf("a checkpoint was taken for %q", snap.Command)
		}
	}
}

func testDockerRefusals(t *testing.T, s *harness.Server) {
	try := func(req api.CreateSandbox, want api.Cause) {
		t.Helper()
		refused(s.Client.Create(t.Context(), req))(t, want)
	}
	for _, plane := range []string{api.PlaneGVisor, api.PlaneAuto} { // the harness leaves KVM out
		try(api.CreateSandbox{Image: harness.ShellImage, Runtime: api.Runtime{Plane: plane, RunMode: api.RunModeDocker, ExactCheckpoints: true}}, api.Unsupported)
	}
	volume := must(s.Client.CreateVolume(t.Context(), api.CreateVolume{Name: "hiding"}))(t)
	try(api.CreateSandbox{Image: harness.ShellImage, Runtime: withDocker, Volumes: []api.VolumeMount{{VolumeID: volume.ID, MountPath: "/.numinous"}}}, api.Validation)

	// The image has nothing else, not even a shell.
	must(s.Client.ImportImage(t.Context(), "broken", bytes.NewReader(testimage.Tar(t, testimage.Text("etc/docker/daemon.json", "{nonsense")))))(t)
	_, err := s.Client.Create(t.Context(), api.CreateSandbox{Image: "broken", Runtime: withDocker})
	if refused(0, err)(t, api.UserImageInvalid); !strings.Contains(fmt.Sprint(err), "invalid character") {
		t.Errorf("the refusal does not quote dockerd: %v", err)
	}
}

func TestWithoutTheDockerROM(t *testing.T) {
	t.Parallel()
	s := startServer(t, harness.Options{NoImage: true, Flags: []string{"--docker-rom", t.TempDir() + "/none.tar"}})
	refused(s.Client.Create(t.Context(), api.CreateSandbox{Image: "any", Runtime: withDocker}))(t, api.Unsupported)
}

// shop is the Compose app in testdata/shop.
type shop struct{ box }

func openShop(b box) shop {
	b.t.Helper()
	var files bytes.Buffer
	must(client.Pack(&files, "testdata/shop"))(b.t)
	must(b.c.UploadArchive(b.t.Context(), b.ID, api.FileQuery{Path: "/shop"}, &files))(b.t)
	e := b.exec(api.RunCommand{Command: "docker compose up -d", Cwd: "/shop", TimeoutSec: 900})
	if e.ExitCode != 0 {
		b.t.Fatalf("compose up: %s%s", e.Stdout, e.Stderr)
	}
	return shop{b}
}

// ask orders an item, unless that is empty, and returns the web service's process, its
// value in memory and the database's rows.
func (s shop) ask(item string) []string {
	s.t.Helper()
	const get = "wget -qO- 127.0.0.1:8080/cgi-bin/shop?"
	s.await(get + " | grep rows=")
	return strings.Fields(s.sh(get + item))
}

func (s shop) demolish() {
	s.t.Helper()
	s.sh("cd /shop && docker compose down --volumes --timeout 0 && [ -z \"$(docker ps -aq; docker volume ls -q)\" ]")
}

func testComposeOnGVisor(t *testing.T, s *harness.Server) {
	app := openShop(dockerBox(t, s))
	before := app.ask("lamp")
	equal(t, "the order", before[1:], []string{"memory=lamp", "rows=lamp"})
	snapshot := app.diskSnapshot()
	refused(app.c.Suspend(t.Context(), app.ID))(t, api.WrongState)
	equal(t, "after the snapshot", app.ask(""), before)

	app.demolish()
	app.rewind(snapshot)
	after := app.ask("")
	equal(t, "after the rewind", after[1:], []string{"memory=nothing", "rows=lamp"})
	if slices.Contains(before, after[0]) {
		t.Errorf("a disk alone brought back %s", after[0])
	}
}
