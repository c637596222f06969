package main

import (
	"io"
	"os"
)

// macOS can neither widen a pipe nor poll a terminal.

func quickReader(f *os.File) io.Reader { return f }

func quickWriter(f *os.File) io.Writer { return f }
