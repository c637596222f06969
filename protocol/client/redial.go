package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/link"
)

// firstOpenPatience is how long a first Open is retried when its link broke
// before the answer, so that the command may or may not have started.
const firstOpenPatience = 2 * time.Minute

// opener sends an Open that is safe to repeat, each time on a new link.
type opener struct {
	client           *Client
	machine, session string
	open             func(context.Context, *link.Mux) error // it takes the link over
	onBreak          func(cause error)                      // may be nil
}

// first fails at once where the Open cannot have reached the machine.
func (o opener) first(ctx context.Context) error {
	mux, err := o.client.Dial(ctx, o.machine)
	if err != nil {
		return err
	}
	err = o.open(ctx, mux)
	if err == nil || !passing(err) || protocol.HasCode(err, protocol.CodeOffline) {
		return err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, firstOpenPatience, fmt.Errorf("no answer about session %s: %w", o.session, err))
	defer cancel()
	return o.again(ctx, new(link.Backoff), err)
}

// again tries until the Open is answered or refused.
func (o opener) again(ctx context.Context, backoff *link.Backoff, cause error) error {
	for passing(cause) && ctx.Err() == nil {
		if o.onBreak != nil {
			o.onBreak(cause)
		}
		if err := backoff.Wait(ctx); err != nil {
			return err
		}
		var mux *link.Mux
		if mux, cause = o.client.Dial(ctx, o.machine); cause != nil {
			continue
		}
		if cause = o.open(ctx, mux); cause == nil {
			return nil
		}
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return cause
}

// passing reports whether err is the kind of failure that dialling again mends.
func passing(err error) bool {
	if refusal, ok := errors.AsType[*protocol.Error](err); ok {
		return refusal.Temporary()
	}
	_, local := errors.AsType[writeError](err)
	return !local && !errors.Is(err, protocol.ErrMalformed) && !errors.Is(err, io.EOF)
}
