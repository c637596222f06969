package relay

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"

	"github.com/farhand/farhand/protocol/api"
	"github.com/farhand/farhand/relay/audit"
	"github.com/farhand/farhand/relay/auth"
	"github.com/farhand/farhand/relay/store"
)

// endpointSetting holds the auth.Endpoint that was last served.
const endpointSetting = "endpoint"

// RecoveryToken issues a login token straight from the store, whether or not
// a relay is serving it. See auth.Service.RecoveryToken.
func RecoveryToken(ctx context.Context, st *store.Store, req api.TokenRequest, issuer string, log *slog.Logger) (api.Token, error) {
	endpoint := auth.Endpoint{URL: "http://" + DefaultListen}
	encoded, err := st.Setting(ctx, endpointSetting)
	if err == nil {
		err = json.Unmarshal(encoded, &endpoint)
	} else if errors.Is(err, store.ErrNotFound) {
		log.Warn("no relay has served this database yet, so the token is for the default address", "url", endpoint.URL)
		err = nil
	}
	if err != nil {
		return api.Token{}, err
	}
	auditLog := audit.New(st, log)
	token, err := auth.New(st, auditLog, endpoint, log).RecoveryToken(ctx, req, issuer)
	if err != nil {
		return api.Token{}, err
	}
	return token, auditLog.Flush(ctx)
}

// ResetFactors removes a user's second factors straight from the store.
func ResetFactors(ctx context.Context, st *store.Store, user string, log *slog.Logger) error {
	auditLog := audit.New(st, log)
	if err := auth.New(st, auditLog, auth.Endpoint{}, log).ResetFactors(ctx, user); err != nil {
		return err
	}
	return auditLog.Flush(ctx)
}
