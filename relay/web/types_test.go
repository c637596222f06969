package web

import (
	"os"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/farhand/farhand/protocol/api"
)

// The type checker believes types.ts, so a field that the relay renames or may
// leave out would otherwise fail only in a browser, and only at times.
func TestTheConsoleExpectsOnlyFieldsThatTheRelaySends(t *testing.T) {
	source, err := os.ReadFile("app/src/api/types.ts")
	require.NoError(t, err)
	field := regexp.MustCompile(`(?m)^  (\w+)(\??):`)
	for name, sent := range map[string]any{
		"Me": api.Me{}, "SignInMethods": api.SignInMethods{}, "Machine": api.Machine{}, "Session": api.Session{},
		"Ask": api.Approval{}, "Outcome": api.Approval{}, "Approval": api.Approval{}, "GrantInput": api.GrantInput{},
		"Conversation": api.Conversation{}, "Handoff": api.Handoff{}, "RelayEvent": api.Event{}, "Share": api.Share{},
		"Device": api.Device{}, "Passkey": api.Passkey{}, "AuditEvent": api.AuditEvent{}, "Target": api.Target{},
		"Proposal": api.Proposal{}, "PlanVersion": api.PlanVersion{},
	} {
		mayBeLeftOut := map[string]bool{}
		for f := range reflect.TypeOf(sent).Fields() {
			key, options, _ := strings.Cut(f.Tag.Get("json"), ",")
			mayBeLeftOut[key] = strings.Contains(options, "omit")
		}
		declared := regexp.MustCompile(`(?s)export interface ` + name + ` .*?\n}`).Find(source)
		require.NotNil(t, declared, name)
		for _, match := range field.FindAllStringSubmatch(string(declared), -1) {
			key, optional := match[1], match[2] != ""
			assert.Contains(t, mayBeLeftOut, key, name)
			assert.True(t, optional || !mayBeLeftOut[key], "%s.%s may be left out", name, key)
		}
	}
}
