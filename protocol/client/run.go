package client

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/link"
)

// Run runs a command on pipes to its end, losing nothing. A nil stdin gives it no input.
func (c *Client) Run(ctx context.Context, machine string, start protocol.Start, stdin io.Reader, stdout, stderr io.Writer) (*protocol.Exit, error) {
	start.NoInput = stdin == nil
	a, err := c.Attach(ctx, machine, Options{
		Start: &start, Attach: protocol.Attach{Foreground: true}, Write: true, Stdout: stdout, Stderr: stderr,
	})
	if err != nil {
		return nil, err
	}
	if stdin != nil {
		// As with os/exec, this goroutine lasts until stdin's Read returns.
		go func() {
			if err := a.Feed(stdin); err != nil {
				a.stop(err)
			}
		}()
	}
	return a.Wait()
}

// Feed sends all of r as input, and ends the input. If r fails, the input stays
// open, so that the command cannot take part of it for the whole.
func (a *Attachment) Feed(r io.Reader) error {
	buffer := make([]byte, link.MaxData)
	for {
		n, err := r.Read(buffer)
		if _, ended := a.Write(buffer[:n]); ended != nil {
			return nil //nolint:nilerr // Wait says why the attachment ended
		}
		if errors.Is(err, io.EOF) {
			a.CloseInput()
			return nil
		}
		if err != nil {
			return fmt.Errorf("read input: %w", err)
		}
	}
}
