package modelproxy

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"math"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/numinous-sandbox/numinous/api"
	"github.com/numinous-sandbox/numinous/internal/gateway"
	"github.com/numinous-sandbox/numinous/internal/gateway/allowlist"
	"github.com/numinous-sandbox/numinous/internal/gateway/resume"
)

// maxBuffered is the largest body of another request that leaves its connection fit for the next.
const maxBuffered = 1 << 20

// session serves one client's connection. It reads HTTP/1.1 itself, because it must know
// where each request ends, and net/http's server reads ahead.
type session struct {
	*Sandbox
	conn  *resume.Conn
	limit io.LimitedReader // of conn
	in    *bufio.Reader
	notes *tab

	link context.Context // ends with the machine
	ctx  context.Context // ends with that, the connection, or the policy's consent
	cut  context.CancelFunc

	admit    gateway.Admit
	origin   Origin
	admitted *gateway.Admitted // nil until the first request
}

// Serve implements gateway.Interceptor.
func (s *Sandbox) Serve(link context.Context, uplink io.ReadWriter, admit gateway.Admit) {
	defer s.sessions.Add(-1)
	if s.sessions.Add(1) > maxSessions {
		return
	}
	ctx, cancel := context.WithCancel(link)
	defer cancel()
	notes := s.newTab()
	defer notes.settle()
	conn, err := resume.Open(ctx, uplink, notes.afford)
	if err != nil {
		return
	}
	sn := &session{Sandbox: s, conn: conn, limit: io.LimitedReader{R: conn}, notes: notes, link: link, ctx: conn.Context(), cut: cancel, admit: admit}
	sn.in = bufio.NewReader(&sn.limit)
	if sn.run(); !sn.lost() {
		conn.Abort()
	}
	if sn.admitted != nil {
		sn.admitted.Close()
	}
}

// lost reports whether the uplink has broken, so that the guest may repeat its request.
func (s *session) lost() bool {
	return s.link.Err() != nil || errors.Is(context.Cause(s.conn.Context()), resume.ErrLost)
}

func (s *session) run() {
	if s.conn.Handshake(s.certify) != nil {
		return
	}
	if s.conn.Memo != nil {
		s.resumeSocket()
		return
	}
	for {
		s.limit.N = maxHeader
		req, err := http.ReadRequest(s.in)
		if errors.Is(err, io.EOF) || errors.Is(err, resume.ErrHungUp) {
			_ = s.conn.Close()
		}
		if s.limit.N = math.MaxInt64; err != nil || !s.serve(req) {
			return
		}
	}
}

// enter puts the session's origin to the sandbox's policy, and returns a refusal or nil.
func (s *session) enter(origin Origin) *answer {
	switch {
	case !slices.Contains(s.origins, origin) || s.admitted != nil && origin != s.origin:
		return refusal(http.StatusMisdirectedRequest, "this connection does not lead to %.100s; add that to model_proxy.hosts", origin)
	case s.admitted != nil:
		return nil
	}
	if s.origin, s.admitted = origin, s.admit(origin.Name, origin.Port); s.admitted == nil {
		return refusal(http.StatusForbidden, "the sandbox's egress policy does not allow %s", origin.Host())
	}
	context.AfterFunc(s.admitted.Context(), s.cut)
	return nil
}

// serve answers a request, and reports whether the connection can take another.
func (s *session) serve(req *http.Request) bool {
	name, _, _ := strings.Cut(req.Host, ":")
	c := newCall(Origin{Secure: s.conn.Secure(), Name: allowlist.Canonical(name), Port: s.conn.Port}, req)
	if refused := s.enter(c.Origin); refused != nil {
		return s.respond(req, refused, nil, nil)
	} else if s.admitted.Context().Err() != nil {
		return false
	} else if !c.staysBelow() {
		return s.respond(req, refusal(http.StatusBadRequest, "a path begins with a slash, and has no \"..\""), nil, nil)
	}
	kind, known := endpointOf(c.Path)
	if kind == api.ModelResponses && strings.EqualFold(req.Header.Get("Upgrade"), "websocket") {
		s.serveSocket(req, c)
		return false
	}
	if strings.EqualFold(req.Header.Get("Expect"), "100-continue") {
		_, _ = io.WriteString(s.conn, "HTTP/1.1 100 Continue\r\n\r\n")
		_ = s.conn.Flush() // if it fails, so does the next read
	}
	if known && req.Method == http.MethodPost {
		return s.serveCall(req, c)
	}
	return s.pass(req, c)
}

// position returns where the next request begins, or nil if some of it has been read.
func (s *session) position() *resume.Position {
	if s.in.Buffered() > 0 {
		return nil
	}
	return s.conn.Position()
}

// mark is the end of an exchange, and reports whether the connection goes on.
func (s *session) mark(at *resume.Position) func() bool {
	return func() bool { return s.conn.Mark(at, nil) == nil }
}

// readRequestBody reports false once it has ended the connection.
func (s *session) readRequestBody(req *http.Request, c *Call, t *tab) bool {
	var err error
	if c.Body, err = readBody(req.Body, req.ContentLength, t); errors.Is(err, errTooLarge) {
		_, _ = io.CopyN(io.Discard, req.Body, maxMemory) // most clients read no answer before they have written all
		return s.respond(req, refusal(http.StatusRequestEntityTooLarge, "a call is up to %d MiB, and a sandbox's calls %d MiB at once", maxBody>>20, maxMemory>>20), nil, nil)
	}
	s.admitted.Sent(c.Body)
	return err == nil
}

func (s *session) serveCall(req *http.Request, c *Call) bool {
	t := s.newTab()
	defer t.settle()
	c.Header.Del("Accept-Encoding") // the answer is to be read
	var first func(context.Context) *answer
	if ahead := s.startAhead(c, req.ContentLength, t); ahead != nil {
		defer ahead.abandon()
		if ahead.fill(s.admitted.Context(), counted{req.Body, s.admitted.Sent}) != nil {
			return false
		}
		first = ahead.finish
	} else if !s.readRequestBody(req, c, t) {
		return false
	}
	started := time.Now()
	a := s.ask(c, first)
	if a == nil {
		return false
	}
	kept := &transcriptBuffer{tab: t}
	more := s.respond(req, a, kept, s.mark(s.position()))
	if a.status/100 == 2 && a.failure == nil && len(kept.b) > 0 {
		s.record(c, a, kept.b, started)
	}
	return more
}

// pass forwards a request that is no model call, without a look at its answer.
func (s *session) pass(req *http.Request, c *Call) bool {
	if req.Method != http.MethodGet && req.Method != http.MethodHead {
		s.conn.Spoil() // a copy of the machine must not do this again
		_ = s.conn.Flush()
	}
	if protocol := req.Header.Get("Upgrade"); protocol != "" && c.Origin.Secure {
		c.Header.Set("Connection", "Upgrade")
		c.Header.Set("Upgrade", protocol)
	}
	if req.ContentLength < 0 || req.ContentLength > maxBuffered {
		return s.respond(req, s.send(s.ctx, c, counted{req.Body, s.admitted.Sent}, req.ContentLength), nil, nil)
	}
	t := s.newTab()
	defer t.settle()
	if !s.readRequestBody(req, c, t) {
		return false
	}
	a := s.send(s.ctx, c, bytes.NewReader(c.Body), req.ContentLength)
	if a.tunnel != nil {
		s.serveTunnel(a)
		return false
	}
	return s.respond(req, a, nil, s.mark(s.position()))
}

// respond streams an answer, and closes it. Without next, it ends the connection.
func (s *session) respond(req *http.Request, a *answer, kept *transcriptBuffer, next func() bool) bool {
	defer a.close()
	if s.Sandbox.ctx.Err() != nil {
		<-s.ctx.Done() // as in ask
		return false
	}
	res := &http.Response{
		Request: req, ProtoMajor: 1, ProtoMinor: req.ProtoMinor, StatusCode: a.status, Header: a.header, ContentLength: a.length,
		Body: io.NopCloser(&body{session: s, answer: a, kept: kept}), Close: next == nil || req.Close || !req.ProtoAtLeast(1, 1),
	}
	if a.length < 0 && req.ProtoAtLeast(1, 1) {
		res.TransferEncoding = []string{"chunked"}
	}
	s.conn.Spoil()
	if res.Write(s.conn) != nil {
		_ = s.conn.Flush()
		return false
	} else if res.Close {
		_ = s.conn.Close()
		return false
	}
	return next()
}

// body reads an answer for the guest, and sends what it has whenever it must wait for more.
type body struct {
	session *session
	answer  *answer
	kept    *transcriptBuffer
	piece
}

func (r *body) Read(b []byte) (int, error) {
	for len(r.b) == 0 {
		if r.err != nil {
			return 0, r.err
		}
		r.piece = r.answer.next(r.session.ctx, r.session.conn.Flush)
		if r.kept.add(r.b); r.session.admitted != nil {
			r.session.admitted.Received(r.b)
		}
	}
	n := copy(b, r.b)
	r.b = r.b[n:]
	return n, nil
}

// transcriptBuffer keeps the start of an answer. A nil one keeps nothing.
type transcriptBuffer struct {
	tab  *tab
	b    []byte
	full bool
}

func (t *transcriptBuffer) add(b []byte) {
	if t == nil {
		return
	}
	if t.full = t.full || len(t.b)+len(b) > maxRecorded || !t.tab.afford(len(b)); !t.full {
		t.b = append(t.b, b...)
	}
}

// counted reports what is read.
type counted struct {
	io.Reader
	count func([]byte)
}

func (c counted) Read(b []byte) (int, error) {
	n, err := c.Reader.Read(b)
	c.count(b[:n])
	return n, err
}
