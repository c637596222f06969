// Package files is the machine's side of farhand cp. The copying is done by this
// same program, re-executed inside the project's box, so that it can reach no
// more than a session can.
package files

import (
	"encoding/binary"
	"io"
	"os"
	"sync"

	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/link"
	"github.com/farhand/farhand/protocol/transfer"
	"github.com/farhand/farhand/runner/sandbox"
)

const (
	copierArgument = "__copy"
	maxJob         = 16 << 20
)

// job is the first thing on the copier's stdin, after its length.
type job struct {
	Copy   protocol.Copy `msgpack:"copy"`
	Root   string        `msgpack:"root"`
	Hidden []string      `msgpack:"hidden"`
}

// Init runs the copier and exits, if this process was started as one. Otherwise
// it returns at once. A program that calls Serve calls Init at the start of main.
func Init() {
	if len(os.Args) != 2 || os.Args[1] != copierArgument {
		return
	}
	var j job
	if err := readJob(os.Stdin, &j); err != nil {
		os.Exit(protocol.StatusFailed)
	}
	stdio := struct {
		io.Reader
		io.Writer
	}{os.Stdin, os.Stdout}
	options := transfer.Options{Recursive: j.Copy.Recursive, Into: j.Copy.Into, Within: j.Root, Hidden: j.Hidden}
	// A failure has gone to the client, in the stream.
	if j.Copy.Upload {
		_, _ = transfer.Receive(stdio, j.Copy.Path, j.Copy.Name, options)
	} else {
		_, _ = transfer.Send(stdio, j.Copy.Path, options)
	}
	os.Exit(0)
}

// Serve carries out one copy in a box built from spec, and closes stream.
func Serve(stream *link.Stream, spec sandbox.Spec, request protocol.Copy) {
	stream.CloseWithError(serve(stream, spec, request))
}

func serve(stream *link.Stream, spec sandbox.Spec, request protocol.Copy) error {
	copier, input, output, err := startCopier(spec)
	if err != nil {
		return err
	}
	defer output.Close()
	var feeding sync.WaitGroup
	feeding.Go(func() {
		defer input.Close() // which ends a copier whose client has gone
		if writeJob(input, job{request, copier.Dir(), copier.Description().Hidden}) == nil {
			_, _ = io.Copy(input, stream)
		}
	})
	_, err = io.CopyBuffer(stream, struct{ io.Reader }{output}, make([]byte, 256<<10))
	if err != nil {
		copier.Kill()
	}
	status, lost := copier.Wait()
	if err == nil && (lost != nil || status != sandbox.Status{}) {
		err = protocol.Errorf(protocol.CodeInternal, "the machine's copier ended with status %d, signal %d", status.Code, status.Signal)
	}
	stream.CloseWithError(err)
	feeding.Wait()
	return err
}

func startCopier(spec sandbox.Spec) (copier *sandbox.Process, input, output *os.File, err error) {
	null, err := os.OpenFile(os.DevNull, os.O_WRONLY, 0)
	if err != nil {
		return nil, nil, nil, err
	}
	defer null.Close()
	stdin, input, err := os.Pipe()
	if err != nil {
		return nil, nil, nil, err
	}
	defer stdin.Close()
	output, stdout, err := os.Pipe()
	if err != nil {
		input.Close()
		return nil, nil, nil, err
	}
	defer stdout.Close()
	copier, err = sandbox.Start(spec, sandbox.Command{Args: []string{"farhand-runner", copierArgument}, Stdin: stdin, Stdout: stdout, Stderr: null})
	if err != nil {
		input.Close()
		output.Close()
	}
	return copier, input, output, err
}

func writeJob(w io.Writer, j job) error {
	body, err := protocol.Marshal(j)
	if err == nil {
		_, err = w.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(body))), body...))
	}
	return err
}

func readJob(r io.Reader, j *job) error {
	var size uint32
	if err := binary.Read(r, binary.BigEndian, &size); err != nil {
		return err
	}
	body := make([]byte, min(size, maxJob))
	if _, err := io.ReadFull(r, body); err != nil {
		return err
	}
	return protocol.Unmarshal(body, j)
}
