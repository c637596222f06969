package client

import (
	"context"
	"errors"
	"io"
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"

	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/link"
	"github.com/farhand/farhand/protocol/transfer"
)

// copyPatience is how long a copy that was cut tries again without getting further.
const copyPatience = 10 * time.Minute

// CopyOptions adjusts Upload and Download.
type CopyOptions struct {
	Project   string
	Near      string // as in protocol.Start
	Recursive bool
	// Into refuses a destination that is not an existing folder.
	Into bool
	// OnProgress is called often.
	OnProgress func(transfer.Progress)
	// OnSkip is told of each thing that is left out.
	OnSkip func(path, reason string)
	// OnBreak is told when the copy was cut and is about to be resumed.
	OnBreak func(error)
}

// Upload copies local to remote, a path in a project of the machine. As with cp,
// a copy to an existing folder goes into it, unless the source ends in "/.".
func (c *Client) Upload(ctx context.Context, machine, local, remote string, options CopyOptions) (transfer.Result, error) {
	if _, err := os.Stat(local); err != nil {
		return transfer.Result{}, protocol.Errorf(protocol.CodeNotFound, "%s: %v", local, errors.Unwrap(err))
	}
	request := protocol.Copy{Path: remote, Upload: true, Name: copyName(filepath.ToSlash(local))}
	return c.copy(ctx, machine, request, options, func(stream io.ReadWriter, _ string, o transfer.Options) (transfer.Result, error) {
		return transfer.Send(stream, local, o)
	})
}

// Download is Upload the other way. The machine cannot write outside the copy.
func (c *Client) Download(ctx context.Context, machine, remote, local string, options CopyOptions) (transfer.Result, error) {
	request := protocol.Copy{Path: remote, Name: copyName(remote)}
	return c.copy(ctx, machine, request, options, func(stream io.ReadWriter, name string, o transfer.Options) (transfer.Result, error) {
		return transfer.Receive(stream, local, name, o)
	})
}

// copyName is what source is called inside a folder, or "" if its content is meant.
func copyName(source string) string {
	name := path.Base(strings.TrimRight(source, "/"))
	if name == "." || name == ".." {
		return ""
	}
	return name
}

type copyHalf func(stream io.ReadWriter, name string, options transfer.Options) (transfer.Result, error)

// copy runs the local half, and again after each cut.
func (c *Client) copy(ctx context.Context, machine string, request protocol.Copy, options CopyOptions, half copyHalf) (transfer.Result, error) {
	request.Project, request.Near, request.Recursive, request.Into = options.Project, options.Near, options.Recursive, options.Into
	local := transfer.Options{Recursive: options.Recursive, Into: options.Into, OnProgress: options.OnProgress, OnSkip: options.OnSkip}
	var (
		backoff  link.Backoff
		deadline time.Time // zero until the machine has been reached
		furthest int64     = -1
	)
	for {
		var result transfer.Result
		stream, err := c.dialStream(ctx, machine, protocol.Open{Kind: protocol.KindCopy, Copy: &request})
		if err == nil {
			stop := context.AfterFunc(ctx, stream.mux.Abort)
			result, err = half(stream, request.Name, local)
			stop()
			stream.Close()
			if result.Bytes > furthest {
				furthest, deadline, backoff = result.Bytes, time.Now().Add(copyPatience), link.Backoff{}
			}
		}
		if err == nil {
			return result, nil
		}
		if ctx.Err() != nil {
			return result, context.Cause(ctx)
		}
		if !passing(err) || time.Now().After(deadline) {
			return result, err
		}
		if result.Exact {
			request.Name = ""
		}
		if options.OnBreak != nil {
			options.OnBreak(err)
		}
		if err := backoff.Wait(ctx); err != nil {
			return result, err
		}
	}
}

// soleStream is a stream on a link of its own.
type soleStream struct {
	*link.Stream
	mux *link.Mux
}

func (s soleStream) Close() {
	s.Stream.Close()
	s.mux.Close()
}

func (c *Client) dialStream(ctx context.Context, machine string, open protocol.Open) (soleStream, error) {
	mux, err := c.Dial(ctx, machine)
	if err != nil {
		return soleStream{}, err
	}
	open.Window = protocol.MaxWindow
	stream, _, err := mux.OpenStream(ctx, open)
	if err != nil {
		mux.Abort()
		return soleStream{}, err
	}
	return soleStream{stream, mux}, nil
}
