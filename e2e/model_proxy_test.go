package e2e

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/numinous-sandbox/numinous/api"
	"github.com/numinous-sandbox/numinous/client"
	"github.com/numinous-sandbox/numinous/e2e/provider"
)

const (
	messagesURL  = "https://api.anthropic.com/v1/messages"
	chatURL      = "https://openrouter.ai/api/v1/chat/completions"
	responsesURL = "https://api.openai.com/v1/responses"
	codexURL     = "https://chatgpt.com/backend-api/codex/responses"

	// curlModel never retries, so whatever goes wrong shows.
	curlModel = `curl -sSN -H "Authorization: Bearer $KEY" `
	question  = `"model": "mock", "messages": [{"role": "user", "content": "Go."}], "input": "Go."`
)

func ask(url string) string { return curlModel + url + ` -d '{` + question + `}'` }
func askStream(url string) string {
	return curlModel + url + ` -d '{"stream": true, ` + question + `}'`
}

// bootProxied starts a sandbox with the model proxy, and a key in $KEY.
func bootProxied(t *testing.T, key string) box {
	return create(t, shared, api.CreateSandbox{TemplateID: base, ModelProxy: &api.ModelProxy{}, Env: map[string]string{"KEY": key}})
}

// awaitOutage waits until the sandbox is suspended for its provider.
func (b box) awaitOutage() {
	b.t.Helper()
	eventually(b.t, "it waits for its provider", func() bool {
		sb := b.now()
		return sb.State == api.Suspended && len(sb.Holds) == 1 && sb.Holds[0].Reason == api.HoldProvider
	})
}

func (b box) wantVerdict(e *api.Exec) {
	b.t.Helper()
	if e = b.finish(e); e.ExitCode != 0 || !strings.Contains(e.Stdout, provider.Verdict) || strings.Contains(e.Stdout, "error") {
		b.t.Fatalf("%s: exit %d %s\n%s%s", e.Command, e.ExitCode, e.Cause, e.Stdout, e.Stderr)
	}
}

// gate blocks the callers of wait until it is opened, at the latest when the test ends.
func gate(t *testing.T) (wait, open func()) {
	opened := make(chan struct{})
	open = sync.OnceFunc(func() { close(opened) })
	t.Cleanup(open)
	return func() { <-opened }, open
}

func TestAnOutageSuspendsUntilItEnds(t *testing.T) {
	t.Parallel()
	// The ciphers are spread over the cases, since the proxy must take each up again.
	cases := []struct {
		outage provider.Outage
		call   string
	}{
		{provider.InsufficientQuota, ask(responsesURL) + " --tls13-ciphers TLS_AES_256_GCM_SHA384"},
		{provider.QuotaInStream, askStream(responsesURL) + " --tls13-ciphers TLS_CHACHA20_POLY1305_SHA256"},
		{provider.UsageLimitReached, askStream(codexURL) + " --tls13-ciphers TLS_AES_128_GCM_SHA256"},
		{provider.CreditBalance, askStream(messagesURL)},
		{provider.SpendLimit, ask(messagesURL)},
		{provider.PlanLimit, ask(messagesURL + "?beta=true")},
		{provider.PaymentRequired, askStream(chatURL)},
		{provider.Overloaded, ask(messagesURL)},
		{provider.CreditBalance, `printf '{` + question + `%200000s}' | ` + curlModel + messagesURL + " -d @-"},
	}
	accounts, boxes, execs := make([]*provider.Account, len(cases)), make([]box, len(cases)), make([]*api.Exec, len(cases))
	for i, c := range cases {
		accounts[i] = models.Account()
		accounts[i].Fail(c.outage)
		boxes[i] = bootProxied(t, accounts[i].Key)
		execs[i] = boxes[i].start(c.call)
	}
	for i, b := range boxes {
		b.awaitOutage()
		accounts[i].Restore()
	}
	for i, b := range boxes {
		b.wantVerdict(execs[i])
		equal(t, "calls that were paid for", accounts[i].Answered.Load(), 1)
		eventually(t, "the trajectory has the call", func() bool {
			return must(b.c.Trajectory(t.Context(), b.ID, api.TrajectoryQuery{}))(t).Totals.OutputTokens == provider.OutputTokens
		})
		equal(t, "its bill", lifeOf(b), []string{"compute", "suspended", "compute"})
	}
}

func TestOtherErrorsSuspendNothing(t *testing.T) {
	t.Parallel()
	account := models.Account()
	var attempts atomic.Int64
	account.BeforeTurn = func(int) {
		if attempts.Add(1) == 3 {
			account.Restore()
		}
	}
	b := bootProxied(t, account.Key)
	account.Fail(provider.RateLimit)
	b.expect(ask(messagesURL)+` -w ' %{http_code} %header{retry-after}'`, `{"error":{"message":"Slow down.","type":"rate_limit_error"},"type":"error"} 429 7`)
	equal(t, "attempts", attempts.Load(), 1)

	account.Fail(provider.Overloaded) // just once
	b.wantVerdict(b.start(ask(messagesURL)))
	b.expect("KEY=wrong; "+ask(messagesURL)+` -o /dev/null -w '%{http_code}'`, "401")
	equal(t, "events", b.eventKinds(), []string{"created", "started"})

	// What is no model call passes through, whatever its size.
	for _, size := range []string{"1K", "3M"} {
		b.sh("head -c " + size + " /dev/urandom >/f; " + curlModel + "--data-binary @/f https://api.openai.com/v1/echo | cmp /f")
	}
	b.expect("head -c 65M /dev/zero >/f; "+curlModel+"-X POST -T /f -o /dev/null -w '%{http_code}' "+messagesURL, "413")
}

func TestSandboxesThatShareAKeyResumeTogether(t *testing.T) {
	t.Parallel()
	account := models.Account()
	account.Fail(provider.CreditBalance)
	first := bootProxied(t, account.Key)
	e := first.start(ask(messagesURL) + " >/answer; touch /done")
	first.awaitOutage()

	// A fork repeats the call, and so does a sandbox that is resumed too soon.
	boxes := append(first.fork(2), first)
	must(first.c.Resume(t.Context(), first.ID))(t)
	first.event("suspended", 2)
	for _, b := range boxes {
		b.awaitOutage()
	}
	boxes[0].destroy()
	account.Restore()
	equal(t, "exit code", first.finish(e).ExitCode, 0)
	eventually(t, "the fork runs", func() bool { return boxes[1].now().State == api.Running })
	for _, b := range boxes[1:] {
		b.await("test -e /done")
		b.sh("grep -F '" + provider.Verdict + "' /answer")
	}
	equal(t, "calls that were paid for", account.Answered.Load(), 2)
}

func TestEachForkMakesThePendingCall(t *testing.T) {
	t.Parallel()
	account := models.Account()
	wait, open := gate(t)
	var calls atomic.Int64
	account.BeforeTurn = func(int) {
		if calls.Add(1) > 1 {
			wait()
		}
	}
	b := bootProxied(t, account.Key)
	// The second of three calls on one connection is caught, and it is large.
	b.put("/call", fmt.Sprintf(`{%s, "system": %q}`, question, strings.Repeat("long ", 400<<10)))
	b.start(curlModel + `-d @/call -w '\n%{num_connects}\n' ` + strings.Repeat(messagesURL+" ", 3) + ">/out 2>&1; mv /out /answers")
	eventually(t, "the call is pending", func() bool { return calls.Load() == 2 })
	boxes := append(b.fork(2), b)
	b.suspend()
	b.resume()
	eventually(t, "each fork has made the call", func() bool { return calls.Load() >= 4 })
	open()
	for _, b := range boxes {
		b.await("test -e /answers")
		b.expect("grep -cF '"+provider.Verdict+"' /answers; grep -x . /answers | tr -d '\n'", "3\n100")
	}
	equal(t, "calls", calls.Load(), 1+2*3)
}

func TestAStreamIsNotBuffered(t *testing.T) {
	t.Parallel()
	account := models.Account()
	var open func()
	account.Midstream, open = gate(t)
	b := bootProxied(t, account.Key)
	for i, url := range []string{messagesURL, chatURL, responsesURL} {
		b.start(fmt.Sprintf("%s >/out%d; echo $? >/exit%[2]d", askStream(url), i))
		b.await(fmt.Sprintf("grep -F '%s' /out%d", provider.Verdict, i))
	}
	child := b.fork(1)[0]
	b.start(askStream(codexURL) + " >/cut; echo $? >/code")
	b.await("test -s /cut")
	equal(t, "flows cut", b.setNetwork(api.Network{Allow: []string{"*.anthropic.com", "*.openai.com", "openrouter.ai"}}).FlowsCut, 1)
	b.await("grep -x 56 /code")
	open()
	b.await(`test "$(cat /exit?)" = "$(printf '0\n0\n0')"`)
	// Half an answer cannot be repeated. 56 is curl's code for a reset.
	child.await(`test "$(cat /exit?)" = "$(printf '56\n56\n56')"`)
	child.wantVerdict(child.start(ask(messagesURL)))
}

func TestAWebSocketOutlastsOutages(t *testing.T) {
	t.Parallel()
	account := models.Account(provider.Call{Command: "echo one", Result: "one"}, provider.Call{Command: "echo two", Result: "two"})
	outages := map[int]provider.Outage{1: provider.UsageLimitReached, 2: provider.QuotaInStream}
	var begun [3]sync.Once
	account.BeforeTurn = func(turn int) {
		if outage, due := outages[turn]; due {
			begun[turn].Do(func() { account.Fail(outage) })
		}
	}
	b := bootProxied(t, account.Key)
	b.put("/agent.py", string(must(os.ReadFile("testdata/model_socket.py"))(t)))
	e := b.start("python3 /agent.py")
	for n := range len(outages) {
		b.event("suspended", n+1)
		account.Restore()
	}
	b.wantVerdict(e)
	equal(t, "calls that were paid for", account.Answered.Load(), 3)
	eventually(t, "the trajectory has the calls", func() bool {
		return must(b.c.Trajectory(t.Context(), b.ID, api.TrajectoryQuery{}))(t).Totals.Calls == 3
	})
}

func TestAStoredKeyStaysOutOfTheSandbox(t *testing.T) {
	t.Parallel()
	ctx, account, b := t.Context(), models.Account(), bootProxied(t, api.StoredKey)
	const status = ` -o /dev/null -w '%{http_code}'`
	b.expect(ask(chatURL)+status, "401")
	refused(b.c.SetModelKey(ctx, "10.0.0.1", account.Key))(t, api.Validation)
	refused(b.c.SetModelKey(ctx, "openrouter.ai", "two words"))(t, api.Validation)

	// A provider may quote a key that it refuses.
	equal(t, "host", must(b.c.SetModelKey(ctx, "OpenRouter.ai:443", "made-up-revoked"))(t).Host, "openrouter.ai")
	if got := b.sh(ask(chatURL)); !strings.Contains(got, "unknown key ****") {
		t.Errorf("got %s", got)
	}
	must(b.c.SetModelKey(ctx, "openrouter.ai", account.Key))(t)
	account.Fail(provider.PaymentRequired)
	e := b.start(ask(chatURL))
	b.awaitOutage()
	account.Restore()
	b.wantVerdict(e)
	b.expect(curlModel+"https://openrouter.ai/api/v1/models"+status, "200")
	b.expect(ask("https://openrouter.ai/api/v1/keys")+status, "403")
	b.expect(ask(responsesURL)+status, "401") // it is another host's

	for _, name := range must(filepath.Glob(filepath.Join(shared.DataDir, "numinous.db*")))(t) {
		if bytes.Contains(must(os.ReadFile(name))(t), []byte(account.Key)) {
			t.Errorf("%s holds the key", name)
		}
	}
	must(b.c.DeleteModelKey(ctx, "openrouter.ai"))(t)
	b.expect(ask(chatURL)+status, "401")
	refused(b.c.DeleteModelKey(ctx, "openrouter.ai"))(t, api.NotFound)
}

func TestTheModelProxyKeepsToItsSandbox(t *testing.T) {
	t.Parallel()
	const authority = "/usr/local/share/ca-certificates/numinous.crt"
	account := models.Account()
	b, other := bootProxied(t, account.Key), bootProxied(t, account.Key)
	equal(t, "the option", b.now().ModelProxy, &api.ModelProxy{})
	b.put("/other.crt", other.get(authority))
	b.expect(ask(messagesURL)+" --cacert /other.crt --capath /none 2>/dev/null; echo $?", "60")
	boot(t).sh("test ! -e " + authority + ` && test -z "$SSL_CERT_FILE"`)

	// A boot from the disk has the proxy too, and so do the sandbox's own servers their ports.
	cold := b.children(must(b.c.Fork(t.Context(), b.ID, api.Fork{DiskOnly: true}))(t))[0]
	cold.start("python3 -m http.server 443")
	cold.await("curl -s http://127.0.0.1:443")
	cold.wantVerdict(cold.start(ask(messagesURL)))

	// The policy holds, even for a client that skips the lookup.
	b.setNetwork(api.Network{Allow: []string{"api.anthropic.com:443"}})
	b.wantVerdict(b.start(ask(messagesURL)))
	b.expect(ask(responsesURL)+" 2>/dev/null; echo $?", "6")
	const status = ` -o /dev/null -w '%{http_code}'`
	b.expect(ask(responsesURL)+" --resolve api.openai.com:443:198.18.0.2"+status, "403")
	b.expect(ask(messagesURL)+" -H 'Host: other.example.test'"+status, "421")
	b.expect(curlModel+"--path-as-is https://api.anthropic.com/../v1/models"+status, "400") // it would leave an upstream's path
	b.setNetwork(api.Network{Allow: []string{"0.0.0.0/8"}})
	b.expect(ask(responsesURL)+" --resolve api.openai.com:443:198.18.0.2"+status, "403")
	equal(t, "denials", b.traffic(api.NetworkQuery{Denied: true}).Totals.Denials > 0, true)

	for _, host := range []string{"10.0.0.1:8000", "ftp://example.test", "example.test:0", "localhost", ""} {
		_, err := b.c.Create(t.Context(), api.CreateSandbox{TemplateID: base, ModelProxy: &api.ModelProxy{Hosts: []string{host}}})
		equal(t, host, client.CauseOf(err), api.Validation)
	}
}

// The records after a handshake are the proxy's own work, so OpenSSL checks their rarest kind.
func TestATLSKeyUpdateOutlastsAFork(t *testing.T) {
	t.Parallel()
	b := bootProxied(t, models.Account().Key)
	b.sh("mkfifo /in")
	b.start("openssl s_client -msg -connect api.openai.com:443 <>/in >/out 2>&1")
	b.sh("echo K >/in") // it changes its key, and asks the server to
	b.await("grep '^<<<.*KeyUpdate' /out")
	for _, b := range append(b.fork(1), b) {
		b.sh(`printf 'GET /v1/models HTTP/1.1\r\nHost: api.openai.com\r\nX-Api-Key: %s\r\n\r\n' $KEY >/in`)
		b.await("grep '200 OK' /out")
	}
}
