package relay

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"os"
	"strings"

	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/api"
	"github.com/farhand/farhand/relay/internal/audit"
	"github.com/farhand/farhand/relay/internal/auth"
	"github.com/farhand/farhand/relay/internal/store"
)

// endpointSetting holds the auth.Endpoint that was last served.
const endpointSetting = "endpoint"

// Database is a relay's state, for work on the authority of whoever holds it.
// A relay may be serving it meanwhile.
type Database struct {
	store *store.Store
	audit *audit.Log
	log   *slog.Logger
}

// OpenDatabase opens what Config.Database names, and brings its schema up to
// date. It creates no SQLite file, which would hide a wrong path or user.
func OpenDatabase(ctx context.Context, name string, log *slog.Logger) (*Database, error) {
	if _, err := os.Stat(name); os.IsNotExist(err) && !strings.Contains(name, "://") {
		return nil, protocol.Errorf(protocol.CodeNotFound, "there is no relay database at %s", name).
			WithHint("run this as the user, and with the FARHAND_HOME or --database, that farhand-relay serve has")
	}
	st, err := store.Open(ctx, name)
	if err != nil {
		return nil, err
	}
	return &Database{store: st, audit: audit.New(st, log), log: log}, nil
}

// Close closes the database.
func (d *Database) Close() error { return d.store.Close() }

// Token issues a login token for the URL that was last served. It creates or
// restores the user, and raises their role if need be. Plans for a proposer's
// token run in the name of issuer.
func (d *Database) Token(ctx context.Context, req api.TokenRequest, issuer string) (api.Token, error) {
	endpoint := auth.Endpoint{URL: "http://" + DefaultListen}
	encoded, err := d.store.Setting(ctx, endpointSetting)
	if err == nil {
		err = json.Unmarshal(encoded, &endpoint)
	} else if errors.Is(err, store.ErrNotFound) {
		d.log.Warn("no relay has served this database yet, so the token is for the default address", "url", endpoint.URL)
		err = nil
	}
	if err != nil {
		return api.Token{}, err
	}
	token, err := auth.New(d.store, d.audit, endpoint, d.log).RecoveryToken(ctx, req, issuer)
	if err != nil {
		return api.Token{}, err
	}
	return token, d.audit.Flush(ctx)
}

// ResetFactors removes a user's second factors.
func (d *Database) ResetFactors(ctx context.Context, user string) error {
	if err := auth.New(d.store, d.audit, auth.Endpoint{}, d.log).ResetFactors(ctx, user); err != nil {
		return err
	}
	return d.audit.Flush(ctx)
}

// Backup writes the database, as of one moment, to a new SQLite file.
func (d *Database) Backup(ctx context.Context, path string) error { return d.store.Backup(ctx, path) }

// MigrateTo copies a SQLite database into the empty PostgreSQL one at url.
func (d *Database) MigrateTo(ctx context.Context, url string) error {
	switch {
	case !store.IsPostgres(url):
		return misconfigured("--to is not a PostgreSQL database").WithHint("write it like postgres://USER@HOST/NAME")
	case d.store.Postgres():
		return misconfigured("the database to copy from is PostgreSQL already").WithHint("name the SQLite file with --database")
	}
	target, err := store.Open(ctx, url)
	if err != nil {
		return err
	}
	return errors.Join(d.store.CopyTo(ctx, target), target.Close())
}
