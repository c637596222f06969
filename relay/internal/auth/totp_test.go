package auth

import (
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/farhand/farhand/e2e/testkit"
	"github.com/farhand/farhand/e2e/totpapp"
	"github.com/farhand/farhand/protocol/api"
	"github.com/farhand/farhand/relay/internal/store"
	"github.com/farhand/farhand/relay/internal/store/storetest"
)

func TestCodeCountsWithinOneStep(t *testing.T) {
	const secret, code = "GEZDGNBVGY3TQOJQGEZDGNBVGY3TQOJQ", "081 804" // RFC 6238 at 1111111109
	for offset, want := range map[int64]bool{-60: false, -30: true, 0: true, 30: true, 60: false} {
		_, ok := matchCode(secret, code, time.Unix(1111111109+offset, 0))
		require.Equal(t, want, ok, offset)
	}
	_, ok := matchCode("", "328482", time.Unix(0, 0)) // the code of an empty key
	require.False(t, ok)
}

func (f fixture) newTOTP(id *Identity, code string) *totpapp.App {
	f.t.Helper()
	enrollment, err := f.EnrollTOTP(f.ctx, id, api.Factor{Code: code})
	require.NoError(f.t, err)
	return totpapp.New(f.t, enrollment.URI)
}

func TestTOTP(t *testing.T) {
	storetest.Each(t, func(t *testing.T, st *store.Store) {
		run := func(name string, test func(*testing.T, fixture, *Identity)) {
			t.Run(name, func(t *testing.T) {
				f := fixture{newService(st), t, testkit.Context(t)}
				admin, _ := f.newUser(api.RoleAdmin)
				test(t, f, admin)
			})
		}
		run("a code works once, also in a race", func(t *testing.T, f fixture, id *Identity) {
			app := f.newTOTP(id, "")
			first := app.Code(t)
			require.ErrorContains(t, f.CheckFactor(f.ctx, id, api.Factor{Code: first}), "has none")
			require.ErrorContains(t, f.ConfirmTOTP(f.ctx, id, "wrong"), "not the new secret's code")
			require.NoError(t, f.ConfirmTOTP(f.ctx, id, first))
			require.ErrorContains(t, f.CheckFactor(f.ctx, id, api.Factor{Code: first}), "has been used")

			second := app.Code(t)
			var accepted atomic.Int32
			var tries sync.WaitGroup
			for range 3 {
				tries.Go(func() {
					if f.CheckFactor(f.ctx, id, api.Factor{Code: second}) == nil {
						accepted.Add(1)
					}
				})
			}
			tries.Wait()
			require.EqualValues(t, 1, accepted.Load())
		})
		run("replacing it needs it", func(t *testing.T, f fixture, id *Identity) {
			old := f.newTOTP(id, "")
			require.NoError(t, f.ConfirmTOTP(f.ctx, id, old.Code(t)))
			_, err := f.EnrollTOTP(f.ctx, id, api.Factor{})
			require.ErrorContains(t, err, "needs your second factor")

			replacement := f.newTOTP(id, old.Code(t))
			require.NoError(t, f.ConfirmTOTP(f.ctx, id, replacement.Code(t)))
			require.NoError(t, f.CheckFactor(f.ctx, id, api.Factor{Code: replacement.Code(t)}))
		})
		run("a secret from before a passkey cannot be confirmed", func(t *testing.T, f fixture, id *Identity) {
			planted := f.newTOTP(id, "")
			_, err := st.Exec(f.ctx, `INSERT INTO passkeys (id, user_name, name, credential, created_at, used_at) VALUES ($1, $1, '', '{}', 1, 0)`, id.User)
			require.NoError(t, err)
			require.ErrorContains(t, f.ConfirmTOTP(f.ctx, id, planted.Code(t)), "no new secret")
		})
		run("a limited token sets none", func(t *testing.T, f fixture, id *Identity) {
			limited := f.holder(f.token(id, api.TokenRequest{Role: api.RoleViewer}))
			_, err := f.EnrollTOTP(f.ctx, limited, api.Factor{})
			require.ErrorContains(t, err, "limited")
		})
		run("guessing locks it until a reset", func(t *testing.T, f fixture, id *Identity) {
			app := f.newTOTP(id, "")
			require.NoError(t, f.ConfirmTOTP(f.ctx, id, app.Code(t)))
			for range maxFactorAttempts {
				require.ErrorContains(t, f.CheckFactor(f.ctx, id, api.Factor{Code: "guess"}), "wrong")
			}
			require.ErrorContains(t, f.CheckFactor(f.ctx, id, api.Factor{Code: app.Code(t)}), "too many")

			require.NoError(t, f.ResetFactors(f.ctx, id.User))
			app = f.newTOTP(id, "")
			require.NoError(t, f.ConfirmTOTP(f.ctx, id, app.Code(t)))
			require.NoError(t, f.CheckFactor(f.ctx, id, api.Factor{Code: app.Code(t)}))
		})
	})
}
