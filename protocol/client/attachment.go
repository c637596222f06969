package client

import (
	"context"
	"errors"
	"io"
	"sync"
	"time"

	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/link"
)

// ErrDetached is what Wait returns after Detach.
var ErrDetached = errors.New("detached")

// Options say which session to attach to, and where its output goes.
type Options struct {
	// Session is the session's id. With Start it may be left empty.
	Session string
	Start   *protocol.Start
	// Attach says where output begins, by default at the start of the log. Its
	// Writer and Attempt are filled in.
	Attach protocol.Attach
	// Write asks to send input, resizes and signals.
	Write bool

	// Stdout and Stderr get the output; nil discards it. When one fails with
	// EPIPE on a writer's pipes, the command gets a closed pipe. Any other
	// failure ends the attachment.
	Stdout, Stderr io.Writer
	// OnFrame gets each *protocol.Opened, Gap, Notice, Resize and State, in its
	// place among the output.
	OnFrame func(protocol.Message)
	// OnBreak is told each time the link breaks or a dial fails, before the next try.
	OnBreak func(cause error)
	// Redraw asks for a pty's screen afresh after each break, for a client whose
	// OnBreak draws on the terminal.
	Redraw bool
}

// Attachment is a client's hold on a session. When its link breaks it dials
// again until it is refused, and no byte is lost or doubled in either direction.
// Its methods are safe for concurrent use.
type Attachment struct {
	opener  opener
	options Options
	input   *input
	output  output
	stop    context.CancelCauseFunc
	done    chan struct{}
	exit    *protocol.Exit
	err     error

	mu       sync.Mutex
	session  protocol.Session
	writable bool
	current  *connection // nil during a break
	size     *protocol.Size
	signals  []protocol.Signal // not known to have arrived
	signaled uint64
}

// connection is one life of an attachment, between two breaks.
type connection struct {
	mux     *link.Mux
	channel *link.Channel
	opened  *protocol.Opened
}

// Attach attaches to a session, after starting it if asked. The attachment
// lasts until the session ends, ctx ends or Detach is called.
func (c *Client) Attach(ctx context.Context, machine string, options Options) (*Attachment, error) {
	if options.Session == "" && options.Start != nil {
		options.Session = protocol.NewID()
	}
	if options.Attach.From == "" {
		options.Attach.From = protocol.FromOffset
	}
	if options.Attach.Writer = ""; options.Write {
		options.Attach.Writer = protocol.NewID()
	}
	a := &Attachment{options: options, input: newInput(), size: options.Attach.Size, done: make(chan struct{})}
	a.opener = opener{client: c, machine: machine, session: options.Session, open: a.open, onBreak: options.OnBreak}
	a.output = output{options: &a.options, from: options.Attach.From, offset: options.Attach.Offset}
	open := a.nextOpen()
	if err := open.Check(); err != nil {
		return nil, err
	}
	ctx, a.stop = context.WithCancelCause(ctx)
	if err := a.opener.first(ctx); err != nil {
		a.stop(err)
		return nil, err
	}
	a.options.Start = nil
	a.session, a.writable = *a.current.opened.Session, a.current.opened.Write
	go a.run(ctx)
	return a, nil
}

func (a *Attachment) nextOpen() protocol.Open {
	a.options.Attach.Attempt++
	attach := a.options.Attach
	attach.From, attach.Offset = a.output.from, a.output.offset
	a.mu.Lock()
	attach.Size = a.size
	a.mu.Unlock()
	open := protocol.Open{Kind: protocol.KindAttach, Session: a.options.Session, Window: protocol.MaxWindow, Attach: &attach}
	if open.Start = a.options.Start; open.Start != nil {
		open.Requires = open.Start.Requires()
	}
	return open
}

// open sets a.current.
func (a *Attachment) open(ctx context.Context, mux *link.Mux) error {
	open := a.nextOpen()
	channel, opened, err := mux.Open(ctx, open)
	if err == nil && opened.Session == nil {
		err = errNoSession
	}
	if err != nil {
		mux.Abort()
		return err
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.current = &connection{mux, channel, opened}
	if a.size != open.Attach.Size {
		_ = channel.Send(protocol.Resize(*a.size))
	}
	for len(a.signals) > 0 && a.signals[0].Number <= opened.Signals {
		a.signals = a.signals[1:]
	}
	for _, signal := range a.signals {
		_ = channel.Send(signal)
	}
	return nil
}

func (a *Attachment) run(ctx context.Context) {
	defer close(a.done)
	defer func() {
		a.stop(a.err)
		a.input.finish(a.err)
	}()
	var backoff link.Backoff
	for {
		began, offset := time.Now(), a.output.offset
		a.exit, a.err = a.serve(ctx, a.current) // which only this goroutine sets
		if a.err == nil {
			return
		}
		if a.options.Redraw && a.session.Mode == protocol.ModePTY {
			a.output.from = protocol.FromNow
		}
		if a.output.offset != offset || time.Since(began) > time.Second {
			backoff = link.Backoff{}
		}
		if a.err = a.opener.again(ctx, &backoff, a.err); a.err != nil {
			return
		}
	}
}

// serve uses conn until the session's end or a break, and closes it.
func (a *Attachment) serve(ctx context.Context, conn *connection) (exit *protocol.Exit, err error) {
	sending, stopSending := context.WithCancel(ctx)
	var sender sync.WaitGroup
	if conn.opened.Write {
		err = a.input.resume(conn.opened.Input)
	}
	if conn.opened.Write && err == nil {
		sender.Go(func() { a.input.send(sending, conn.channel) })
	}
	if err == nil {
		exit, err = a.output.receive(ctx, conn)
	}
	stopSending()
	sender.Wait()

	a.mu.Lock()
	a.current = nil
	a.mu.Unlock()
	if err == nil || ctx.Err() != nil || !passing(err) {
		conn.channel.Close(nil)
		conn.mux.Leave()
	} else {
		conn.mux.Abort()
	}
	return exit, err
}

// Session describes the session as it was when Attach returned.
func (a *Attachment) Session() protocol.Session { return a.session }

// Writable reports whether the session takes this attachment's input.
func (a *Attachment) Writable() bool { return a.writable }

var errViewer = protocol.Errorf(protocol.CodeForbidden, "this attachment may only view the session")

// Write sends input. It waits only while about a megabyte is still unsent.
func (a *Attachment) Write(p []byte) (int, error) {
	if !a.writable {
		return 0, errViewer
	}
	return a.input.write(p)
}

// CloseInput ends the command's input, after what was written.
func (a *Attachment) CloseInput() { a.input.close() }

// Send is Write, and waits until the command has been given p.
func (a *Attachment) Send(ctx context.Context, p []byte) error {
	if !a.writable {
		return errViewer
	}
	return a.input.deliver(ctx, p)
}

// Resize gives the size of this client's terminal. One past the limits is cut to them.
func (a *Attachment) Resize(size protocol.Size) {
	size = size.Clamped()
	a.mu.Lock()
	defer a.mu.Unlock()
	a.size = &size
	if a.current != nil && a.writable {
		_ = a.current.channel.Send(protocol.Resize(size)) // the next Open repeats it
	}
}

// maxSignals bounds the signals that are kept for the next reconnect.
const maxSignals = 32

// Signal sends a signal, named without "SIG", ahead of any input that waits.
func (a *Attachment) Signal(name string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.signaled++
	signal := protocol.Signal{Number: a.signaled, Name: name}
	a.signals = append(a.signals[max(0, len(a.signals)-maxSignals+1):], signal)
	if a.current != nil && a.writable {
		_ = a.current.channel.Send(signal) // the next connection repeats it
	}
}

// Detach leaves the session running. It returns at once, also during a break
// and while Stdout blocks; Wait says when the attachment has stopped.
func (a *Attachment) Detach() {
	a.stop(ErrDetached)
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.current != nil {
		a.current.channel.Close(nil)
	}
}

// Done is closed when Wait would return.
func (a *Attachment) Done() <-chan struct{} { return a.done }

// Wait returns how the session ended, after its last output. With
// Attach.NoFollow, a session that has not ended gives nil and no error.
func (a *Attachment) Wait() (*protocol.Exit, error) {
	<-a.done
	return a.exit, a.err
}
