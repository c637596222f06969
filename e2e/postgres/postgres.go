// Package postgres runs a real PostgreSQL server for a test.
package postgres

import (
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/farhand/farhand/e2e/testkit"
)

// Server is a PostgreSQL server on a private unix socket.
type Server struct {
	t         testing.TB
	bin, dir  string
	as        *syscall.Credential // PostgreSQL refuses to run as root
	process   *exec.Cmd
	exited    chan struct{}
	databases atomic.Int64
}

// URL starts a server that lasts as long as the test, and returns an empty database on it.
func URL(t testing.TB) string { return Start(t).NewDatabase(t) }

// Start starts a server that lasts as long as the test. That costs a second or
// two, and a further database much less, so share one among subtests.
func Start(t testing.TB) *Server {
	t.Helper()
	s := &Server{t: t, bin: binaries(t)}
	// Not t.TempDir: a socket's path must be short, and another user may need to reach it.
	dir, err := os.MkdirTemp("/tmp", "farhand-pg-")
	require.NoError(t, err)
	s.dir = dir
	t.Cleanup(func() {
		s.Stop()
		os.RemoveAll(dir)
	})
	if os.Getuid() == 0 {
		nobody, err := user.Lookup("nobody")
		require.NoError(t, err)
		uid, _ := strconv.Atoi(nobody.Uid)
		gid, _ := strconv.Atoi(nobody.Gid)
		s.as = &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
		require.NoError(t, os.Chown(dir, uid, gid))
	}
	output, err := s.command("initdb", "--no-sync", "--auth=trust", "--username=farhand", "--encoding=UTF8", "--locale=C").CombinedOutput()
	require.NoError(t, err, "initdb: %s", output)
	s.Resume()
	return s
}

func binaries(t testing.TB) string {
	if debian, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb"); len(debian) > 0 {
		return filepath.Dir(debian[len(debian)-1])
	}
	return filepath.Dir(testkit.Need(t, "initdb"))
}

func (s *Server) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(s.bin, program), append([]string{"-D", filepath.Join(s.dir, "data")}, args...)...)
	cmd.Dir, cmd.Env = s.dir, []string{"LC_ALL=C"}
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: s.as}
	return cmd
}

// Resume starts the server again after Stop, and waits until it answers.
func (s *Server) Resume() {
	s.t.Helper()
	log, err := os.Create(filepath.Join(s.dir, "log"))
	require.NoError(s.t, err)
	defer log.Close()
	process := s.command("postgres", "-k", s.dir, "-c", "listen_addresses=", "-c", "fsync=off", "-c", "shared_buffers=16MB",
		"-c", "max_connections=200", "-c", "autovacuum=off", "-c", "dynamic_shared_memory_type=mmap")
	process.Stdout, process.Stderr = log, log
	require.NoError(s.t, process.Start())
	exited := make(chan struct{})
	s.process, s.exited = process, exited
	go func() {
		_ = process.Wait()
		close(exited)
	}()
	testkit.Eventually(s.t, "PostgreSQL answers", func() bool {
		select {
		case <-exited:
			output, _ := os.ReadFile(log.Name())
			s.t.Fatalf("PostgreSQL did not start:\n%s", output)
		default:
		}
		return s.exec(s.t, "SELECT 1") == nil
	})
}

// Stop shuts the server down, dropping its clients and keeping its data.
func (s *Server) Stop() {
	if s.process != nil {
		_ = s.process.Process.Signal(syscall.SIGINT)
		<-s.exited
		s.process = nil
	}
}

// NewDatabase returns the URL of a new, empty database.
func (s *Server) NewDatabase(t testing.TB) string {
	t.Helper()
	name := fmt.Sprintf("test%d", s.databases.Add(1))
	require.NoError(t, s.exec(t, "CREATE DATABASE "+name))
	return s.url(name)
}

func (s *Server) url(database string) string {
	return "postgres://farhand@/" + database + "?port=5432&sslmode=disable&host=" + url.QueryEscape(s.dir)
}

func (s *Server) exec(t testing.TB, statement string) error {
	ctx := testkit.Context(t)
	conn, err := pgx.Connect(ctx, s.url("postgres"))
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	_, err = conn.Exec(ctx, statement)
	return err
}
