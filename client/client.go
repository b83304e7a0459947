// Package client is the Go SDK for a Numinous server. Its requests and answers
// are the types of package api.
//
// A failure of the server, or of the connection to it, is an [*api.Error]. A
// cancelled context, and a failure of a reader, writer or local file that the
// caller supplied, come back as they are. No call has a time limit but its
// context's.
package client

import (
	"cmp"
	"errors"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/numinous-sandbox/numinous/api"
)

// maxKey is the length of the longest key that a server accepts.
const maxKey = 512

// Client calls one server as one org. It is safe for concurrent use, and keeps
// its connections open between calls.
type Client struct {
	url  string
	key  string
	http *http.Client
}

// New returns a client of the server at baseURL.
func New(baseURL, key string) (*Client, error) {
	u, err := url.Parse(baseURL)
	if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" || strings.ContainsAny(baseURL, "?#") {
		return nil, api.Errorf(api.Validation, "%q is not a server's URL; use one like %s", baseURL, api.DefaultURL)
	}
	baseURL = strings.TrimRight(baseURL, "/")
	if strings.HasSuffix(strings.TrimRight(u.Path, "/"), "/v1") {
		return nil, api.Errorf(api.Validation, "leave /v1 off the server's URL: use %s", strings.TrimSuffix(baseURL, "/v1"))
	}
	if key == "" || len(key) > maxKey || strings.ContainsFunc(key, func(r rune) bool { return r < '!' || r > '~' }) {
		return nil, api.Errorf(api.Auth, "an API key is 1 to %d visible ASCII characters; check for stray white space", maxKey)
	}
	return &Client{
		url: baseURL,
		key: key,
		http: &http.Client{
			Transport: &http.Transport{
				Proxy:               http.ProxyFromEnvironment,
				MaxIdleConnsPerHost: 128,
				IdleConnTimeout:     time.Minute,
				TLSHandshakeTimeout: 10 * time.Second,
				DisableCompression:  true, // downloads are exact
			},
			// The API never redirects, so whatever does must not be handed the key.
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		},
	}, nil
}

// FromEnv returns a client set up by NUMINOUS_API_URL and NUMINOUS_API_KEY.
// Without a key it uses the one that a server on this machine saved, but only
// for that server's URL.
func FromEnv() (*Client, error) {
	// An env file that was saved on Windows leaves a carriage return on each value.
	baseURL := strings.TrimSpace(os.Getenv(api.EnvURL))
	if key := strings.TrimSpace(os.Getenv(api.EnvKey)); key != "" {
		return New(cmp.Or(baseURL, api.DefaultURL), key)
	}
	noKey := api.Errorf(api.Auth, "no API key; set %s", api.EnvKey)
	path, err := api.CredentialsPath()
	if err != nil {
		return nil, noKey
	}
	saved, err := api.LoadCredentials(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, noKey
	} else if err != nil {
		return nil, api.Errorf(api.Auth, "cannot read the saved key: %v; set %s", err, api.EnvKey)
	}
	if baseURL != "" && strings.TrimRight(baseURL, "/") != strings.TrimRight(saved.URL, "/") {
		return nil, api.Errorf(api.Auth, "the saved key is for %s, not %s; set %s", saved.URL, baseURL, api.EnvKey)
	}
	return New(saved.URL, saved.Key)
}

// Close closes the client's idle connections.
func (c *Client) Close() { c.http.CloseIdleConnections() }
