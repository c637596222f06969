package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/farhand/farhand/cmd/internal/cli"
	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/client"
)

// repeatAfter keeps a browser's burst of failed connections to one notice.
const repeatAfter = 10 * time.Second

func forwardCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "forward SESSION [LOCAL:]PORT",
		Short: "Serve a session's port on this computer's loopback",
		Long: `Serve a session's port on this computer's loopback, until the session ends.

It works also when the session has no network, and reaches only the ports on
which that session listens. LOCAL is PORT unless given; 0 picks a free one. The
local address is printed on stdout.`,
		Example: `  farhand run laptop -d --name web npm run dev
  farhand forward web 5173
  farhand forward web 8080:80`,
		Args:              cobra.ExactArgs(2),
		ValidArgsFunction: completeSession,
		RunE: withClient(func(cmd *cobra.Command, c *client.Client, args []string) error {
			local, remote, ok := parsePorts(args[1])
			if !ok {
				return cli.Usagef(cmd, "%q is not PORT or LOCAL:PORT, with ports from 1 to 65535", args[1])
			}
			ctx, stop := untilInterrupted(cmd.Context())
			defer stop()
			return forward(ctx, c, args[0], local, remote)
		}),
	}
}

func parsePorts(arg string) (local, remote int, ok bool) {
	first, second, both := strings.Cut(arg, ":")
	if !both {
		second = first
	}
	l, localErr := strconv.ParseUint(first, 10, 16)
	r, remoteErr := strconv.ParseUint(second, 10, 16)
	return int(l), int(r), localErr == nil && remoteErr == nil && r != 0
}

func forward(ctx context.Context, c *client.Client, name string, local, remote int) error {
	session, err := c.Session(ctx, name)
	if err != nil {
		return err
	}
	forwarder := c.Forwarder(session.Machine, session.ID, remote)
	defer forwarder.Close()
	if err := forwarder.Check(ctx); err != nil {
		return err
	}
	listener, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: local})
	if err != nil {
		return protocol.Errorf(protocol.CodeConflict, "%v", err).
			WithHint("name another local port, or 0 for a free one: farhand forward %s 0:%d", name, remote)
	}
	fmt.Println(listener.Addr())
	cli.Noticef("forwarding http://%s to port %d of the session on %s; Ctrl-C stops", listener.Addr(), remote, session.Machine)

	ctx, stop := context.WithCancelCause(ctx)
	ended := errors.New("the session has ended")
	var watching sync.WaitGroup
	defer watching.Wait()
	defer stop(nil)
	watching.Go(func() {
		_, err := watch(ctx, c, session, client.Options{Attach: protocol.Attach{From: protocol.FromNowhere}})
		stop(cmp.Or(err, ended))
	})
	if err := forwarder.Serve(ctx, listener, reportSparingly()); !errors.Is(err, ended) {
		return err
	}
	cli.Noticef("%v", ended)
	return nil
}

func reportSparingly() func(error) {
	var (
		mu   sync.Mutex
		last string
		when time.Time
	)
	return func(err error) {
		mu.Lock()
		defer mu.Unlock()
		if err.Error() != last || time.Since(when) > repeatAfter {
			last, when = err.Error(), time.Now()
			cli.Report(err)
		}
	}
}
