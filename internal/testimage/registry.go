package testimage

import (
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/google/go-containerregistry/pkg/v1/remote"
)

// token is what a Registry's token service gives for the right login.
const token = "let-me-in"

// Registry is a plain-HTTP registry on loopback that ends with its test.
type Registry struct {
	// Host is its address, which the server's guard must list.
	Host string

	store  http.Handler
	server *httptest.Server

	mu             sync.Mutex
	user, password string
	intercept      func(http.ResponseWriter, *http.Request) bool
	requests       []string
}

// NewRegistry starts an empty registry that is open to all.
func NewRegistry(tb testing.TB) *Registry {
	r := &Registry{store: registry.New(registry.Logger(log.New(io.Discard, "", 0)))}
	r.server = httptest.NewUnstartedServer(http.HandlerFunc(r.serve))
	r.Host = r.server.Listener.Addr().String()
	r.server.Start()
	tb.Cleanup(r.Close)
	return r
}

// Close takes the registry down.
func (r *Registry) Close() {
	r.server.CloseClientConnections()
	r.server.Close()
}

// Push stores an image or an index as "repository:tag", and returns its full
// name. It needs no login, never fails on purpose, and is not counted.
func (r *Registry) Push(tb testing.TB, tag string, img remote.Taggable) string {
	tb.Helper()
	backDoor := httptest.NewServer(r.store)
	defer backDoor.Close()
	ref, err := name.ParseReference(backDoor.Listener.Addr().String() + "/" + tag)
	check(tb, err)
	check(tb, remote.Push(ref, img, remote.WithContext(tb.Context())))
	return r.Host + "/" + tag
}

// RequireLogin makes every pull need a token, which this login gets.
func (r *Registry) RequireLogin(user, password string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.user, r.password = user, password
}

// Fail answers every request with an HTTP status, until it is called with zero.
func (r *Registry) Fail(status int) {
	r.Intercept(func(w http.ResponseWriter, _ *http.Request) bool {
		if status != 0 {
			w.WriteHeader(status)
		}
		return status != 0
	})
}

// Intercept shows f each request first, in place of any earlier f or Fail. It
// returns true if it has answered.
func (r *Registry) Intercept(f func(http.ResponseWriter, *http.Request) bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.intercept = f
}

// Requests counts the requests so far whose "METHOD /path" contains text.
func (r *Registry) Requests(text string) (n int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, line := range r.requests {
		if strings.Contains(line, text) {
			n++
		}
	}
	return n
}

func (r *Registry) serve(w http.ResponseWriter, req *http.Request) {
	r.mu.Lock()
	r.requests = append(r.requests, req.Method+" "+req.URL.Path)
	wantUser, wantPassword, intercept := r.user, r.password, r.intercept
	r.mu.Unlock()

	user, password, _ := req.BasicAuth()
	switch {
	case intercept != nil && intercept(w, req):
	case req.URL.Path == "/token" && user == wantUser && password == wantPassword:
		_, _ = io.WriteString(w, `{"token":"`+token+`"}`)
	case wantUser != "" && req.Header.Get("Authorization") != "Bearer "+token:
		w.Header().Set("WWW-Authenticate", `Bearer realm="http://`+r.Host+`/token",service="test"`)
		w.WriteHeader(http.StatusUnauthorized)
	default:
		r.store.ServeHTTP(w, req)
	}
}
