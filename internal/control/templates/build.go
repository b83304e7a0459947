package templates

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"strings"

	"github.com/numinous-sandbox/numinous/api"
	"github.com/numinous-sandbox/numinous/internal/control/execs"
	"github.com/numinous-sandbox/numinous/internal/control/sandboxes"
	"github.com/numinous-sandbox/numinous/internal/guest"
	"github.com/numinous-sandbox/numinous/internal/history"
	"github.com/numinous-sandbox/numinous/internal/image"
	"github.com/numinous-sandbox/numinous/internal/node"
	"github.com/numinous-sandbox/numinous/internal/store"
)

const (
	// warmTimeoutSec is inside the half hour that published clients wait for a pack.
	warmTimeoutSec = 1500
	// logTail is how much of the end of each stream the build log keeps.
	logTail = 16 << 10
)

// build fills in a template's checkpoint and log, using a machine that has the
// template's id and no row.
func (s *Service) build(ctx context.Context, t *store.Template, img *image.Image) error {
	if _, err := s.node.Start(ctx, t.ID, sandboxes.NodeSpec(&t.Spec, history.FromDisk(t.Org, img.Disk))); err != nil {
		return err
	}
	defer func() {
		if _, err := s.node.Destroy(context.WithoutCancel(ctx), t.ID, false); err != nil {
			slog.Error("a build's machine was not destroyed", "template", t.ID, "error", err)
		}
		if err := s.node.RemoveOutput(t.ID); err != nil {
			slog.Warn("a build's output is left for the next start", "template", t.ID, "error", err)
		}
	}()
	if t.WarmCmd != "" {
		if err := s.runWarmCmd(ctx, t); err != nil {
			return err
		}
	}
	m, err := s.node.Checkpoint(ctx, t.ID)
	if err != nil {
		return err
	}
	if m.Memory == nil && t.WarmCmd != "" {
		s.sandboxes.Drop(m.ID)
		return api.Errorf(api.UserImageBuildFailed, "what the warm command left running cannot be checkpointed: %s", m.NoMemory)
	}
	t.Checkpoint = m.ID
	return nil
}

func (s *Service) runWarmCmd(ctx context.Context, t *store.Template) error {
	cmd, err := execs.Command(&t.Spec, api.RunCommand{Command: t.WarmCmd, TimeoutSec: warmTimeoutSec})
	if err != nil {
		return err
	}
	id := store.NewID("exec")
	running, err := s.node.Exec(t.ID, id, cmd)
	if err != nil {
		return err
	}
	result, err := running.Wait(ctx)
	if err != nil {
		return err
	}
	if t.BuildLog, err = s.log(ctx, t.ID, id, result); err != nil {
		return err
	}
	outcome := fmt.Sprintf("exit code %d", result.ExitCode)
	switch {
	case result.Err == nil && result.ExitCode == 0:
		return nil
	case result.Err != nil && result.Err.Cause.ProviderFault():
		return result.Err
	case result.Err != nil:
		outcome = result.Err.Message
	}
	return api.Errorf(api.UserImageBuildFailed, "the warm command failed (%s); its log ends:\n%s", outcome, t.BuildLog)
}

// log returns the end of a command's stdout, then the end of its stderr, as text.
func (s *Service) log(ctx context.Context, machine, exec string, result node.Result) (string, error) {
	var log strings.Builder
	for _, stream := range []guest.Stream{guest.Stdout, guest.Stderr} {
		r, err := s.node.Output(ctx, machine, exec, stream, max(result.Size[stream]-logTail, 0), false)
		if err != nil {
			return "", err
		}
		_, err = io.Copy(&log, r)
		if r.Close(); err != nil {
			return "", err
		}
	}
	return strings.ToValidUTF8(strings.ReplaceAll(log.String(), "\x00", ""), "\uFFFD"), nil
}
