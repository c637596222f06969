package main

import (
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/farhand/farhand/protocol/api"
	"github.com/farhand/farhand/relay"
)

// ssoFlags gives cmd the flags of single sign-on. Once they are parsed, finish completes config.
func ssoFlags(cmd *cobra.Command, config *relay.SSOConfig) (finish func() error) {
	flags := cmd.Flags()
	flags.StringVar(&config.Issuer, "oidc-issuer", "", "turn on single sign-on with the OpenID Connect provider at this `URL`")
	flags.StringVar(&config.ClientID, "oidc-client-id", "", "the relay's `ID` at the provider")
	secretFile := flags.String("oidc-client-secret-file", "", "a `FILE` with its secret; or set FARHAND_RELAY_OIDC_CLIENT_SECRET")
	roles := flags.StringSlice("oidc-role", nil, "give a group a role, as `GROUP=ROLE`; the group * is everybody")
	flags.StringSliceVar(&config.Scopes, "oidc-scope", nil, "a `SCOPE` to ask for besides openid, profile and email, such as groups")
	flags.StringVar(&config.NameClaim, "oidc-name-claim", "email", "the `CLAIM` that names a new user")
	flags.StringVar(&config.GroupsClaim, "oidc-groups-claim", "groups", "the `CLAIM` that lists a user's groups")
	flags.DurationVar(&config.Lifetime, "oidc-ttl", relay.DefaultSSOLifetime, "how long a sign-in through the provider lasts")

	return func() error {
		config.Roles = map[string]api.Role{}
		for _, pair := range *roles {
			at := strings.LastIndex(pair, "=") // a group's own name may hold one
			if at < 1 {
				return fmt.Errorf("--oidc-role is written GROUP=ROLE, not %q", pair)
			}
			config.Roles[pair[:at]] = api.Role(pair[at+1:])
		}
		config.ClientSecret = os.Getenv(variableFor("oidc-client-secret"))
		if *secretFile != "" {
			secret, err := os.ReadFile(*secretFile)
			if err != nil {
				return fmt.Errorf("--oidc-client-secret-file: %w", err)
			}
			config.ClientSecret = strings.TrimSpace(strings.TrimPrefix(string(secret), "\uFEFF"))
		}
		return nil
	}
}
