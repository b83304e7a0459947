// Package outage tells a model provider's failures that waiting will cure from those
// that its caller must see. The rules are data: see rules.json.
package outage

import (
	"cmp"
	_ "embed"
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"
)

// Failure is an error as a provider sent it.
type Failure struct {
	Status  int // 0 for an event that names none
	Header  http.Header
	Message string
	object  gjson.Result
}

// FromResponse reads a response whose status is an error's.
func FromResponse(status int, header http.Header, body []byte) *Failure {
	f := &Failure{Status: status, Header: header, object: gjson.GetBytes(body, "error")}
	if !f.object.IsObject() {
		f.object = gjson.ParseBytes(body)
	}
	f.Message = cmp.Or(f.object.Get("message").String(), string(body))
	return f
}

// FromEvent reads an event of a stream, or the body of a response that claims
// success. It returns nil unless that is an error.
func FromEvent(data []byte) *Failure {
	event := gjson.ParseBytes(data)
	object := event.Get("error")
	if !object.IsObject() {
		object = event.Get("response.error")
	}
	if !object.IsObject() {
		if object = event; event.Get("type").Str != "error" {
			return nil
		}
	}
	f := &Failure{
		Status: int(cmp.Or(event.Get("status").Int(), event.Get("status_code").Int(), object.Get("code").Int())),
		Header: http.Header{}, Message: object.Get("message").String(), object: object,
	}
	for name, value := range event.Get("headers").Map() {
		f.Header.Set(name, value.String())
	}
	return f
}

// Reset returns when the provider says that it will serve again, or the zero time.
func (f *Failure) Reset(now time.Time) time.Time {
	number := func(header string) int64 {
		n, _ := strconv.ParseInt(f.Header.Get(header), 10, 64)
		return n
	}
	if at := cmp.Or(f.object.Get("resets_at").Int(), number("Anthropic-Ratelimit-Unified-Reset")); at > 0 {
		return time.Unix(at, 0)
	}
	if in := cmp.Or(f.object.Get("resets_in_seconds").Int(), number("Retry-After")); in > 0 {
		return time.Unix(now.Unix()+in, int64(now.Nanosecond()))
	}
	at, _ := http.ParseTime(f.Header.Get("Retry-After"))
	return at
}

// Rule describes a failure to wait out. Each condition that it has must hold.
type Rule struct {
	Name    string   `json:"name"`
	Status  []string `json:"status"`  // any of them; "5xx" is a class
	Code    []string `json:"code"`    // any, as the error's type, code or details.error_code
	Message string   `json:"message"` // part of the error's message, in any case
	Header  string   `json:"header"`  // "name: value"
	// After is how many attempts in a row must fail before the wait begins.
	After int `json:"after"`
	// Pass makes the rule an exception to those that follow it.
	Pass bool `json:"pass"`
}

// maxAfter bounds the attempts that are made while the sandbox runs.
const maxAfter = 8

var statusPattern = regexp.MustCompile(`^[45](\d\d|xx)$`)

// Check refuses a rule that cannot be meant.
func (r *Rule) Check() error {
	blank := func(s string) bool { return strings.TrimSpace(s) == "" }
	padded := func(s string) bool { return s == "" || strings.TrimSpace(s) != s }
	name, value, _ := strings.Cut(r.Header, ":")
	switch {
	case r.Name == "":
		return fmt.Errorf("a rule has no name; give each one")
	case len(r.Status)+len(r.Code)+len(r.Header) == 0 && blank(r.Message):
		return fmt.Errorf("rule %q would match every error; give it a status, code, message or header", r.Name)
	case slices.ContainsFunc(r.Status, func(s string) bool { return !statusPattern.MatchString(s) }):
		return fmt.Errorf("rule %q: write a status as \"402\" or \"5xx\"", r.Name)
	case slices.ContainsFunc(r.Code, padded):
		return fmt.Errorf("rule %q: a code is not empty, and has no spaces around it", r.Name)
	case r.Header != "" && (blank(name) || blank(value)):
		return fmt.Errorf("rule %q: write the header as \"name: value\"", r.Name)
	case r.After < 0 || r.After > maxAfter:
		return fmt.Errorf("rule %q: after is at most %d", r.Name, maxAfter)
	}
	return nil
}

func (r *Rule) matches(f *Failure) bool {
	hasStatus := func(status string) bool {
		return strings.HasPrefix(strconv.Itoa(f.Status), strings.TrimSuffix(status, "xx"))
	}
	hasCode := func(path string) bool { return slices.Contains(r.Code, f.object.Get(path).String()) }
	name, value, _ := strings.Cut(r.Header, ":")
	return (len(r.Status) == 0 || slices.ContainsFunc(r.Status, hasStatus)) &&
		(len(r.Code) == 0 || hasCode("type") || hasCode("code") || hasCode("details.error_code")) &&
		strings.Contains(strings.ToLower(f.Message), strings.ToLower(r.Message)) &&
		(r.Header == "" || strings.EqualFold(f.Header.Get(strings.TrimSpace(name)), strings.TrimSpace(value)))
}

// Rules are tried in order.
type Rules []Rule

//go:embed rules.json
var builtIn []byte

// BuiltIn returns the rules of every server.
//
// OpenAI's codes are from its help page on usage and spend limits, and from Codex's
// source. Anthropic's are from its Python SDK 2.25, its page on rate limits and Claude
// Code 2.1. It does not document the plans' headers: the value "rejected" and the
// reset's unit are from users' reports.
func BuiltIn() (rules Rules) {
	if err := json.Unmarshal(builtIn, &rules); err != nil {
		panic(err)
	}
	return rules
}

// Match returns the rule by which a failure is an outage, or nil. The failure may be nil.
func (rules Rules) Match(f *Failure) *Rule {
	if f == nil {
		return nil
	}
	i := slices.IndexFunc(rules, func(r Rule) bool { return r.matches(f) })
	if i < 0 || rules[i].Pass {
		return nil
	}
	return &rules[i]
}
