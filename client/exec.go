package client

import (
	"context"
	"io"
	"net/http"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/numinous-sandbox/numinous/api"
)

const (
	// followAttempts bounds how often in a row Follow attaches to no avail.
	followAttempts = 10
	// An attachment that lasts this long has worked, even if the command was quiet.
	healthyAttachment = 5 * time.Second
)

// Run runs a command and waits for its end. An exit code other than 0 is a
// result, not an error; so is a timeout.
func (c *Client) Run(ctx context.Context, sandboxID string, cmd api.RunCommand) (*api.Exec, error) {
	return call[api.Exec](ctx, c, request{method: http.MethodPost, path: route("/sandboxes/%s/exec", sandboxID), json: cmd})
}

// Start starts a command, which outlives the call and the client.
func (c *Client) Start(ctx context.Context, sandboxID string, cmd api.RunCommand) (*api.Exec, error) {
	return call[api.Exec](ctx, c, request{method: http.MethodPost, path: route("/sandboxes/%s/exec/async", sandboxID), json: cmd})
}

// Exec returns a command as it stands.
func (c *Client) Exec(ctx context.Context, id string) (*api.Exec, error) {
	return call[api.Exec](ctx, c, request{method: http.MethodGet, path: route("/execs/%s", id)})
}

// Execs lists a sandbox's commands, oldest first, without their output.
func (c *Client) Execs(ctx context.Context, sandboxID string, q api.LimitQuery) ([]api.Exec, error) {
	return list[api.Exec](ctx, c, request{method: http.MethodGet, path: route("/sandboxes/%s/execs", sandboxID), query: q})
}

// Cancel kills a command's processes and returns its result.
func (c *Client) Cancel(ctx context.Context, id string) (*api.Exec, error) {
	return call[api.Exec](ctx, c, request{method: http.MethodPost, path: route("/execs/%s/cancel", id), json: struct{}{}})
}

// Output copies the exact bytes of one of a command's streams to w, and returns
// how many. With q.Follow it goes on until the command ends, each byte once,
// through dropped connections and suspends.
func (c *Client) Output(ctx context.Context, sandboxID, id string, q api.OutputQuery, w io.Writer) (int64, error) {
	if !q.Follow {
		return c.copyOutput(ctx, sandboxID, id, q, w)
	}
	from := q.Offset
	_, err := c.follow(ctx, sandboxID, id, &q, w)
	return q.Offset - from, err
}

// Attach follows both of a command's streams from their start, as Output does,
// and returns its result. It writes to stdout and stderr concurrently.
func (c *Client) Attach(ctx context.Context, sandboxID, id string, stdout, stderr io.Writer) (*api.Exec, error) {
	var result *api.Exec
	g, ctx := errgroup.WithContext(ctx)
	g.Go(func() (err error) {
		result, err = c.follow(ctx, sandboxID, id, &api.OutputQuery{Stream: api.Stdout, Follow: true}, stdout)
		return err
	})
	g.Go(func() error {
		_, err := c.follow(ctx, sandboxID, id, &api.OutputQuery{Stream: api.Stderr, Follow: true}, stderr)
		return err
	})
	if err := g.Wait(); err != nil {
		return nil, err
	}
	return result, nil
}

func (c *Client) copyOutput(ctx context.Context, sandboxID, id string, q api.OutputQuery, w io.Writer) (int64, error) {
	return c.copyTo(ctx, w, request{method: http.MethodGet, path: route("/sandboxes/%s/execs/%s/output", sandboxID, id), query: q})
}

// follow copies a stream to its end, advancing q.Offset. The end of an answer
// proves nothing: only the command's record says how many bytes there are.
func (c *Client) follow(ctx context.Context, sandboxID, id string, q *api.OutputQuery, w io.Writer) (*api.Exec, error) {
	for failures := 0; ; {
		attached := time.Now()
		n, err := c.copyOutput(ctx, sandboxID, id, *q, w)
		q.Offset += n
		if err != nil && CauseOf(err) != api.WrongState && !CauseOf(err).ProviderFault() {
			return nil, err
		}
		if exec, err := c.Exec(ctx, id); err == nil && exhausted(exec, q) {
			return exec, nil
		}

		if n > 0 || time.Since(attached) > healthyAttachment {
			failures = 0
			continue
		}
		if sb, err := c.Sandbox(ctx, sandboxID); err == nil && sb.State == api.Suspended {
			if _, err := c.Wait(ctx, sandboxID, api.Running); err == nil {
				failures = 0
				continue
			}
		}
		if failures++; failures == followAttempts {
			if err == nil {
				err = api.Errorf(api.ProviderInfra, "the output of %s stops short at byte %d; retry from that offset", id, q.Offset)
			}
			return nil, err
		}
		if err := backOff(ctx, failures); err != nil {
			return nil, err
		}
	}
}

// exhausted reports whether q's stream has nothing more to give.
func exhausted(exec *api.Exec, q *api.OutputQuery) bool {
	size := exec.StdoutBytes
	if q.Stream == api.Stderr {
		size = exec.StderrBytes
	}
	return exec.Status != api.ExecRunning && q.Offset >= size
}
