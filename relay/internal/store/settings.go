package store

import (
	"context"
	"errors"
)

// Setting returns a value that all nodes share, or ErrNotFound.
func (s *Store) Setting(ctx context.Context, name string) (value []byte, err error) {
	err = s.QueryRow(ctx, `SELECT value FROM settings WHERE name = $1`, name).Scan(&value)
	return value, err
}

// SetSetting stores a value in place of any earlier one.
func (s *Store) SetSetting(ctx context.Context, name string, value []byte) error {
	_, err := s.Exec(ctx, `INSERT INTO settings (name, value) VALUES ($1, $2)
		ON CONFLICT (name) DO UPDATE SET value = excluded.value`, name, value)
	return err
}

// DeleteSetting forgets a value, if there is one.
func (s *Store) DeleteSetting(ctx context.Context, name string) error {
	_, err := s.Exec(ctx, `DELETE FROM settings WHERE name = $1`, name)
	return err
}

// Secret returns a setting, and generates it at first use. Nodes that race all
// get the same value.
func (s *Store) Secret(ctx context.Context, name string, generate func() ([]byte, error)) ([]byte, error) {
	value, err := s.Setting(ctx, name)
	if !errors.Is(err, ErrNotFound) {
		return value, err
	}
	if value, err = generate(); err != nil {
		return nil, err
	}
	if _, err := s.Exec(ctx, `INSERT INTO settings (name, value) VALUES ($1, $2) ON CONFLICT DO NOTHING`, name, value); err != nil {
		return nil, err
	}
	return s.Setting(ctx, name)
}
