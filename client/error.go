package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/numinous-sandbox/numinous/api"
)

// maxErrorBody bounds what is read of a failure's body.
const maxErrorBody = 1 << 20

// CauseOf returns the cause of err, or "" if it holds no [*api.Error].
func CauseOf(err error) api.Cause {
	if e, ok := errors.AsType[*api.Error](err); ok {
		return e.Cause
	}
	return ""
}

// decodeError returns the failure that resp reports.
func decodeError(resp *http.Response) *api.Error {
	body, _ := io.ReadAll(io.LimitReader(resp.Body, maxErrorBody)) // The status is enough.

	var typed api.ErrorBody
	if json.Unmarshal(body, &typed) == nil && typed.Detail != nil && typed.Detail.Cause != "" {
		return typed.Detail
	}
	var invalid api.ValidationBody
	if json.Unmarshal(body, &invalid) == nil && len(invalid.Detail) > 0 {
		problems := make([]string, len(invalid.Detail))
		for i, v := range invalid.Detail {
			problems[i] = describe(v)
		}
		return api.Errorf(api.Validation, "%s", strings.Join(problems, "; "))
	}

	// Something other than the API has answered, such as a proxy.
	cause := api.Unknown
	if resp.StatusCode >= http.StatusInternalServerError {
		cause = api.ProviderInfra
	}
	return api.Errorf(cause, "%s answered %s without a cause; check the URL", resp.Request.URL.Redacted(), resp.Status)
}

// describe renders a violation as "body.vcpu: expected number >= 1".
func describe(v api.Violation) string {
	if len(v.Loc) < 2 { // No field is named.
		return v.Msg
	}
	path := make([]string, len(v.Loc))
	for i, step := range v.Loc {
		path[i] = fmt.Sprint(step)
	}
	return strings.Join(path, ".") + ": " + v.Msg
}

// lostError marks a call that may or may not have taken effect.
type lostError struct{ error }

func (e lostError) Unwrap() error { return e.error }

func lost(err error) bool { return errors.As(err, new(lostError)) }

// connectionError explains a failure to exchange bytes with the server.
func (c *Client) connectionError(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if u, ok := errors.AsType[*url.Error](err); ok {
		err = u.Err
	}
	return api.Errorf(api.ProviderInfra, "the connection to %s failed; check that numinousd is serving there", c.url).Wrap(lostError{err})
}
