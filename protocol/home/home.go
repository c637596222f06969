// Package home says where each program keeps its files, and writes them safely.
package home

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

// Part is a program with files of its own.
type Part string

// The parts.
const (
	Client Part = "client"
	Runner Part = "runner"
	Relay  Part = "relay"
)

// Config is the folder for what a person edits or pastes. It may not exist yet.
func (p Part) Config() (string, error) { return p.dir("XDG_CONFIG_HOME", ".config") }

// State is the folder for stores, logs and sockets. It may not exist yet.
func (p Part) State() (string, error) { return p.dir("XDG_STATE_HOME", ".local/state") }

// Cache is the folder for what can be made again. It may not exist yet.
func (p Part) Cache() (string, error) {
	dir, err := p.dir("XDG_CACHE_HOME", ".cache")
	if os.Getenv("FARHAND_HOME") != "" {
		dir = filepath.Join(dir, "cache")
	}
	return dir, err
}

func (p Part) dir(variable, underHome string) (string, error) {
	if all := os.Getenv("FARHAND_HOME"); all != "" {
		return filepath.Abs(filepath.Join(all, string(p)))
	}
	base := os.Getenv(variable)
	if !filepath.IsAbs(base) {
		user, err := os.UserHomeDir()
		if err != nil {
			return "", fmt.Errorf("%w; set HOME or FARHAND_HOME", err)
		}
		base = filepath.Join(user, underHome)
	}
	return filepath.Join(base, "farhand", string(p)), nil
}

// WriteFile replaces the file at path in one step, durably, for its owner's
// eyes only. It makes the folder if need be. A symlink at path is written through.
func WriteFile(path string, content []byte) error {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	dir := filepath.Dir(path)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	temp, err := os.CreateTemp(dir, "."+filepath.Base(path)+".*")
	if err != nil {
		return err
	}
	defer os.Remove(temp.Name())
	_, err = temp.Write(content)
	if err := errors.Join(err, temp.Sync(), temp.Close()); err != nil {
		return err
	}
	if err := os.Rename(temp.Name(), path); err != nil {
		return err
	}
	folder, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer folder.Close()
	return folder.Sync()
}

// Within reports whether path is dir or lies beneath it. It follows no links.
func Within(dir, path string) bool {
	rel, err := filepath.Rel(dir, path)
	return err == nil && filepath.IsLocal(rel)
}
