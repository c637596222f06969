package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/farhand/farhand/cmd/internal/cli"
	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/agent"
	"github.com/farhand/farhand/protocol/api"
	"github.com/farhand/farhand/protocol/client"
)

// forwardInput takes stdin as farhand-agent would.
func (v *agentView) forwardInput(ctx context.Context, c *client.Client, session api.Session) error {
	for lines := agent.NewLineReader(os.Stdin, agent.MaxInputLine); ; {
		line, err := lines.Next()
		switch {
		case errors.Is(err, io.EOF) && v.endInput:
			err = c.Finish(ctx, session.ID)
			if protocol.HasCode(err, protocol.CodeConflict) { // it has ended, and the output says why
				return nil
			}
			return err
		case errors.Is(err, io.EOF):
			return nil
		case err != nil && !errors.Is(err, agent.ErrLineTooLong):
			return err
		case err == nil && strings.TrimSpace(string(line)) != "":
			err = sendInput(ctx, c, session.ID, line)
		}
		if protocol.HasCode(err, protocol.CodeUnavailable) { // going on would put later lines ahead of this one
			return err
		} else if err != nil && ctx.Err() == nil {
			cli.Report(err)
		}
	}
}

func sendInput(ctx context.Context, c *client.Client, session string, line []byte) error {
	in, err := agent.ParseInput(line)
	if err != nil {
		return err
	}
	switch in.Type {
	case agent.TypePrompt:
		prompt := api.Prompt{ID: in.ID, Text: in.Text}
		for _, image := range in.Images {
			prompt.Images = append(prompt.Images, api.Image(image))
		}
		_, err = c.Prompt(ctx, session, prompt)
	case agent.TypeDecision:
		decision := api.Decision{ID: in.ID, Decision: string(in.Decision), Reason: in.Reason, Answers: in.Answers}
		_, err = c.DecideRequest(ctx, session, in.RequestID, decision)
	case agent.TypeInterrupt:
		_, err = c.Interrupt(ctx, session)
	case agent.TypeSetMode:
		_, err = c.SetMode(ctx, session, string(in.Mode))
	default:
		err = fmt.Errorf("an input of type %.40q cannot be sent through a relay", in.Type)
	}
	return err
}
