package auth

import (
	"context"
	"log/slog"
	"path"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/farhand/farhand/e2e/postgres"
	"github.com/farhand/farhand/e2e/testkit"
	"github.com/farhand/farhand/protocol"
	"github.com/farhand/farhand/protocol/api"
	"github.com/farhand/farhand/relay/internal/audit"
	"github.com/farhand/farhand/relay/internal/store"
	"github.com/farhand/farhand/relay/internal/store/storetest"
)

const testURL = "https://relay.example"

// fixture is a Service with shorthands that fail the test.
type fixture struct {
	*Service
	t   *testing.T
	ctx context.Context
}

func newService(st *store.Store) *Service {
	log := slog.New(slog.DiscardHandler)
	return New(st, audit.New(st, log), Endpoint{URL: testURL}, log)
}

func (f fixture) holder(token string) *Identity {
	f.t.Helper()
	id, err := f.Authenticate(f.ctx, f.secret(token), "")
	require.NoError(f.t, err)
	return id
}

func (f fixture) secret(token string) string {
	f.t.Helper()
	parsed, err := protocol.ParseToken(token, protocol.TokenKind(token[:3]))
	require.NoError(f.t, err)
	return parsed.Secret
}

func (f fixture) newUser(role api.Role) (id *Identity, secret string) {
	f.t.Helper()
	token, err := f.RecoveryToken(f.ctx, api.TokenRequest{User: protocol.NewID(), Role: role}, "")
	require.NoError(f.t, err)
	return f.holder(token.Token), f.secret(token.Token)
}

func (f fixture) token(by *Identity, req api.TokenRequest) string {
	f.t.Helper()
	token, err := f.CreateToken(f.ctx, by, req)
	require.NoError(f.t, err)
	return token.Token
}

func (f fixture) enroll(owner *Identity, machine string) (runner *Identity) {
	f.t.Helper()
	enrollment, err := f.Enroll(f.ctx, f.secret(f.token(owner, api.TokenRequest{Machine: machine})), "", api.EnrollRequest{PublicKey: make([]byte, 32)})
	require.NoError(f.t, err)
	runner, err = f.Authenticate(f.ctx, enrollment.Credential, "")
	require.NoError(f.t, err)
	return runner
}

func (f fixture) watch(id *Identity) <-chan error {
	cut := make(chan error, 1)
	f.t.Cleanup(f.Watch(id, func(cause error) { cut <- cause }))
	return cut
}

func (f fixture) access(id *Identity, session Session) Access {
	f.t.Helper()
	access, err := f.SessionAccess(f.ctx, id, session)
	require.NoError(f.t, err)
	return access
}

func (f fixture) refused(err error, code protocol.Code, text string) {
	f.t.Helper()
	require.ErrorContains(f.t, err, text)
	require.Equal(f.t, code, protocol.AsError(err).Code)
}

func errOf[T any](_ T, err error) error { return err }

func TestService(t *testing.T) {
	t.Parallel()
	server := postgres.Start(t)
	cases := map[string]func(fixture){
		"nobody can pose as another user":        noPosing,
		"a token cannot grow":                    noGrowth,
		"roles change for tokens already issued": roleChanges,
		"enrollment":                             enrollment,
		"login links work once":                  loginLinks,
		"who reaches a session":                  sessionRights,
		"removing a user cuts all they had":      removal,
		"a missed change of role is made good":   missedRoleChange,
		"tokens and shares are capped":           credentialCap,
		"making an admin needs a factor":         makingAdmins,
		"passkeys":                               passkeys,
	}
	for kind, database := range map[string]string{"sqlite": storetest.Path(t), "postgres": server.NewDatabase(t)} {
		st := storetest.Connect(t, database)
		for name, run := range cases {
			t.Run(kind+"/"+name, func(t *testing.T) { run(fixture{newService(st), t, t.Context()}) })
		}
	}

	t.Run("a revocation reaches other nodes", func(t *testing.T) {
		url := server.NewDatabase(t)
		here, there := fixture{newService(storetest.Connect(t, url)), t, t.Context()}, fixture{newService(storetest.Connect(t, url)), t, t.Context()}
		announced, _ := there.newUser(api.RoleOperator)
		unannounced, _ := there.newUser(api.RoleOperator)

		// Only the notice can bring this one, since nothing polls yet.
		cut, unsubscribe := there.watch(announced), there.store.Subscribe(revocationTopic, there.onNotice)
		require.NoError(t, here.Revoke(t.Context(), announced, announced.Credential))
		there.refused(testkit.Receive(t, cut), protocol.CodeUnauthorized, "revoked")
		unsubscribe()

		ctx, stop := context.WithCancel(t.Context())
		var running sync.WaitGroup
		defer running.Wait()
		defer stop()
		cut = there.watch(unannounced)
		require.NoError(t, here.store.RevokeCredential(ctx, unannounced.Credential))
		running.Go(func() { there.Run(ctx) })
		there.refused(testkit.Receive(t, cut), protocol.CodeUnauthorized, "revoked")
	})
}

func noPosing(f fixture) {
	admin, _ := f.newUser(api.RoleAdmin)
	owner, _ := f.newUser(api.RoleOperator)
	asOwner := api.TokenRequest{User: owner.User, Role: api.RoleOperator}
	f.refused(errOf(f.CreateToken(f.ctx, admin, asOwner)), protocol.CodeForbidden, "is taken")
	require.NoError(f.t, f.RemoveUser(f.ctx, admin, owner.User))
	f.refused(errOf(f.CreateToken(f.ctx, admin, asOwner)), protocol.CodeForbidden, "is taken")
	f.refused(f.RemoveUser(f.ctx, admin, admin.User), protocol.CodeConflict, "yourself")

	restored, err := f.RecoveryToken(f.ctx, asOwner, "")
	require.NoError(f.t, err)
	owner = f.holder(restored.Token)
	f.refused(errOf(f.CreateToken(f.ctx, owner, api.TokenRequest{User: "new", Role: api.RoleViewer})), protocol.CodeForbidden, "role admin")
	f.refused(f.Revoke(f.ctx, owner, admin.Credential), protocol.CodeNotFound, "no token")
	tokens, err := f.Tokens(f.ctx, owner)
	require.NoError(f.t, err)
	require.Len(f.t, tokens, 1)

	proposer := f.holder(f.token(admin, api.TokenRequest{User: protocol.NewID(), Role: api.RoleProposer}))
	require.Equal(f.t, admin.User, proposer.Issuer)
}

func noGrowth(f fixture) {
	admin, _ := f.newUser(api.RoleAdmin)
	narrow := f.holder(f.token(admin, api.TokenRequest{Role: api.RoleOperator, Machines: []string{"a"}, TTLSeconds: 3600}))
	require.NoError(f.t, narrow.UseMachine("a"))
	f.refused(narrow.UseMachine("b"), protocol.CodeForbidden, "only for a")
	for _, req := range []api.TokenRequest{{Role: api.RoleAdmin}, {Machines: []string{"a", "b"}}, {Machine: "b"}} {
		f.refused(errOf(f.CreateToken(f.ctx, narrow, req)), protocol.CodeForbidden, "")
	}
	f.refused(errOf(f.BeginPasskey(f.ctx, narrow, api.Factor{})), protocol.CodeForbidden, "limited")

	link, err := f.CreateLink(f.ctx, narrow)
	require.NoError(f.t, err)
	browser, err := f.SignInWithLink(f.ctx, path.Base(link.URL), Browser{})
	require.NoError(f.t, err)
	for _, derived := range []*Identity{browser.Identity, f.holder(f.token(narrow, api.TokenRequest{TTLSeconds: 99999})), f.holder(f.token(narrow, api.TokenRequest{}))} {
		require.Equal(f.t, api.RoleOperator, derived.Role)
		require.Equal(f.t, []string{"a"}, derived.Machines)
		require.WithinDuration(f.t, narrow.expires, derived.expires, testkit.Patience)
	}
}

func roleChanges(f fixture) {
	admin, _ := f.newUser(api.RoleAdmin)
	user, whole := f.newUser(api.RoleOperator)
	capped := f.secret(f.token(user, api.TokenRequest{Role: api.RoleViewer}))
	cut := f.watch(user)
	for role, wantCapped := range map[api.Role]api.Role{api.RoleAdmin: api.RoleViewer, api.RoleViewer: api.RoleViewer, api.RoleProposer: ""} {
		require.NoError(f.t, f.SetRole(f.ctx, admin, user.User, api.RoleChange{Role: role}))
		for secret, want := range map[string]api.Role{whole: role, capped: wantCapped} {
			id, err := f.Authenticate(f.ctx, secret, "")
			require.NoError(f.t, err)
			require.Equal(f.t, want, id.Role)
		}
	}
	require.True(f.t, protocol.AsError(testkit.Receive(f.t, cut)).Temporary())
}

func missedRoleChange(f fixture) {
	demoted, _ := f.newUser(api.RoleOperator)
	other, _ := f.newUser(api.RoleOperator)
	narrow := f.holder(f.token(other, api.TokenRequest{Role: api.RoleViewer}))
	cut := f.watch(demoted)
	f.watch(narrow)
	require.NoError(f.t, f.store.SetRole(f.ctx, demoted.User, api.RoleViewer))
	require.NoError(f.t, f.catchUp(f.ctx, time.Now()))
	require.Empty(f.t, demoted.watches)
	require.ErrorIs(f.t, testkit.Receive(f.t, cut), errRightsChanged)
	require.Len(f.t, narrow.watches, 1)
}

func credentialCap(f fixture) {
	for kind, create := range map[store.Kind]func(*Identity) error{
		store.KindLogin: func(id *Identity) error { return errOf(f.CreateToken(f.ctx, id, api.TokenRequest{})) },
		store.KindShare: func(id *Identity) error {
			return errOf(f.CreateShare(f.ctx, id, Session{User: id.User}, api.ShareRequest{}))
		},
	} {
		user, _ := f.newUser(api.RoleOperator)
		f.maxLive = 2
		require.NoError(f.t, create(user))
		if kind == store.KindShare {
			require.NoError(f.t, create(user))
		}
		f.refused(create(user), protocol.CodeLimit, "which is the limit")
	}
}

func enrollment(f fixture) {
	owner, login := f.newUser(api.RoleOperator)
	other, _ := f.newUser(api.RoleOperator)
	key := api.EnrollRequest{PublicKey: make([]byte, 32)}
	secret := f.secret(f.token(owner, api.TokenRequest{Machine: "laptop"}))
	rival := f.secret(f.token(other, api.TokenRequest{Machine: "laptop"}))

	f.refused(errOf(f.Authenticate(f.ctx, secret, "")), protocol.CodeUnauthorized, "does not know")
	f.refused(errOf(f.Enroll(f.ctx, login, "", key)), protocol.CodeUnauthorized, "does not know this enrollment token")
	f.refused(errOf(f.Enroll(f.ctx, secret, "", api.EnrollRequest{})), protocol.CodeInvalid, "public key")
	first, err := f.Enroll(f.ctx, secret, "", key)
	require.NoError(f.t, err)
	require.Equal(f.t, owner.User, first.Owner)
	f.refused(errOf(f.Enroll(f.ctx, secret, "", key)), protocol.CodeUnauthorized, "already been used")
	f.refused(errOf(f.Enroll(f.ctx, rival, "", key)), protocol.CodeConflict, "another user")

	late := f.secret(f.token(owner, api.TokenRequest{Machine: "late"}))
	_, err = f.store.Exec(f.ctx, `UPDATE credentials SET expires_at = 1 WHERE machine = 'late'`)
	require.NoError(f.t, err)
	f.refused(errOf(f.Enroll(f.ctx, late, "", key)), protocol.CodeUnauthorized, "expired")

	runner := f.enroll(owner, "laptop")
	f.refused(errOf(f.Authenticate(f.ctx, first.Credential, "")), protocol.CodeUnauthorized, "revoked")
	require.True(f.t, protocol.AsError(errOf(f.Authenticate(f.ctx, machinePrefix+"UNKNOWN", ""))).Temporary())

	cut := f.watch(runner)
	f.refused(f.RemoveMachine(f.ctx, other, "laptop"), protocol.CodeForbidden, "only its owner")
	require.NoError(f.t, f.RemoveMachine(f.ctx, owner, "laptop"))
	f.refused(testkit.Receive(f.t, cut), protocol.CodeUnauthorized, "revoked")
}

func loginLinks(f fixture) {
	user, _ := f.newUser(api.RoleViewer)
	link, err := f.CreateLink(f.ctx, user)
	require.NoError(f.t, err)
	require.Empty(f.t, link.Caveat)
	secret := path.Base(link.URL)
	f.refused(errOf(f.Authenticate(f.ctx, secret, "")), protocol.CodeUnauthorized, "does not know")

	phone := Browser{UserAgent: "Mozilla/5.0 (Linux; Android 14) AppleWebKit/537.36 Chrome/126.0 Mobile Safari/537.36"}
	signIn, err := f.SignInWithLink(f.ctx, secret, phone)
	require.NoError(f.t, err)
	f.refused(errOf(f.SignInWithLink(f.ctx, secret, phone)), protocol.CodeUnauthorized, "already been used")
	devices, err := f.Devices(f.ctx, signIn.Identity)
	require.NoError(f.t, err)
	require.Len(f.t, devices, 1)
	require.Equal(f.t, "Chrome on Android", devices[0].Name)
	require.True(f.t, devices[0].Current)

	require.NoError(f.t, f.Revoke(f.ctx, user, devices[0].ID))
	f.refused(testkit.Receive(f.t, f.watch(signIn.Identity)), protocol.CodeUnauthorized, "revoked") // watched only afterwards
}

func sessionRights(f fixture) {
	owner, _ := f.newUser(api.RoleOperator)
	starter, _ := f.newUser(api.RoleOperator)
	admin, _ := f.newUser(api.RoleAdmin)
	viewer, _ := f.newUser(api.RoleViewer)
	runner := f.enroll(owner, "shared")
	session := Session{ID: "session1", User: starter.User, Machine: "shared", Owner: owner.User}
	elsewhere := f.holder(f.token(starter, api.TokenRequest{Machines: []string{"other"}}))
	asViewer := f.holder(f.token(starter, api.TokenRequest{Role: api.RoleViewer}))
	for id, want := range map[*Identity]Access{owner: Own, starter: Own, admin: None, viewer: None, runner: None, elsewhere: None, asViewer: None, {}: None} {
		require.Equal(f.t, want, f.access(id, session))
	}
	f.refused(errOf(f.CreateShare(f.ctx, admin, session, api.ShareRequest{})), protocol.CodeForbidden, "may share")

	link, err := f.CreateShare(f.ctx, starter, session, api.ShareRequest{Mode: api.ShareApprove})
	require.NoError(f.t, err)
	guest := f.holder(link.Token)
	require.Equal(f.t, Approve, f.access(guest, session))
	require.Equal(f.t, None, f.access(guest, Session{ID: "session2", Machine: "shared"}))
	require.Equal(f.t, None, f.access(guest, Session{ID: "session1", Machine: "other"}))
	f.refused(f.Revoke(f.ctx, guest, link.ID), protocol.CodeNotFound, "")

	require.NoError(f.t, errOf(f.CreateShare(f.ctx, starter, session, api.ShareRequest{User: viewer.User})))
	require.Equal(f.t, View, f.access(viewer, session))
	require.NoError(f.t, errOf(f.OpenShare(f.ctx, viewer, path.Base(link.URL))))
	guestCut, viewerCut := f.watch(guest), f.watch(viewer)
	require.Equal(f.t, Approve, f.access(viewer, session))

	require.NoError(f.t, f.Revoke(f.ctx, owner, link.ID), "a machine's owner may revoke")
	f.refused(testkit.Receive(f.t, guestCut), protocol.CodeUnauthorized, "revoked")
	require.ErrorIs(f.t, testkit.Receive(f.t, viewerCut), errRightsChanged)
	require.Equal(f.t, View, f.access(viewer, session))
	require.NoError(f.t, f.RemoveMachine(f.ctx, runner, "shared"))
	require.Equal(f.t, None, f.access(viewer, session), "shares do not pass to the name's next machine")
}

func removal(f fixture) {
	admin, _ := f.newUser(api.RoleAdmin)
	user, secret := f.newUser(api.RoleOperator)
	share, err := f.CreateShare(f.ctx, user, Session{ID: "session3", User: user.User, Machine: "m"}, api.ShareRequest{})
	require.NoError(f.t, err)
	link, err := f.CreateLink(f.ctx, user)
	require.NoError(f.t, err)
	cuts := []<-chan error{f.watch(user), f.watch(f.holder(share.Token))}

	require.NoError(f.t, f.RemoveUser(f.ctx, admin, user.User))
	for _, cut := range cuts {
		f.refused(testkit.Receive(f.t, cut), protocol.CodeUnauthorized, "revoked")
	}
	f.refused(errOf(f.ActAs(f.ctx, user.User)), protocol.CodeForbidden, "removed")
	require.NoError(f.t, errOf(f.RecoveryToken(f.ctx, api.TokenRequest{User: user.User, Role: api.RoleOperator}, "")))
	f.refused(errOf(f.Authenticate(f.ctx, secret, "")), protocol.CodeUnauthorized, "revoked")
	f.refused(errOf(f.SignInWithLink(f.ctx, path.Base(link.URL), Browser{})), protocol.CodeUnauthorized, "revoked")
}

func makingAdmins(f fixture) {
	admin, _ := f.newUser(api.RoleAdmin)
	app := f.newTOTP(admin, "")
	require.NoError(f.t, f.ConfirmTOTP(f.ctx, admin, app.Code(f.t)))

	req := api.TokenRequest{User: protocol.NewID(), Role: api.RoleAdmin}
	require.Equal(f.t, []string{"totp"}, protocol.AsError(errOf(f.CreateToken(f.ctx, admin, req))).Choices)
	lesser := f.holder(f.token(admin, api.TokenRequest{User: protocol.NewID(), Role: api.RoleViewer}))
	f.refused(f.SetRole(f.ctx, admin, lesser.User, api.RoleChange{Role: api.RoleAdmin}), protocol.CodeForbidden, "second factor")
	req.Code = app.Code(f.t)
	require.Equal(f.t, api.RoleAdmin, f.holder(f.token(admin, req)).Role)
}

func TestWatchEndsWithItsCredential(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, start := fixture{newService(nil), t, t.Context()}, time.Now()
		c := store.Credential{ID: "id", Kind: store.KindShare, ExpiresAt: start.Add(time.Hour)}
		f.Watch(identify(c, "", start), func(error) { t.Error("a stopped watch fired") })()
		f.refused(<-f.watch(identify(c, "", start)), protocol.CodeUnauthorized, "expired")
		require.Equal(t, time.Hour, time.Since(start))
		synctest.Wait()
		require.Empty(t, f.watches)
	})
}
