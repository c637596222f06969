package audit

import (
	"context"
	"log/slog"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"github.com/farhand/farhand/protocol/api"
	"github.com/farhand/farhand/relay/internal/store"
	"github.com/farhand/farhand/relay/internal/store/storetest"
)

func TestEventsOutlastAFailedWriteAndAShutdown(t *testing.T) {
	st := storetest.Open(t)
	log := New(st, slog.New(slog.DiscardHandler))
	ended, cancel := context.WithCancel(t.Context())
	cancel()

	log.Record(api.AuditEvent{Action: "first", Detail: "a\x00b\xff" + strings.Repeat("é", maxDetail)})
	require.Error(t, log.Flush(ended))
	log.Record(api.AuditEvent{Action: "second"})
	log.Run(ended)

	events, err := st.AuditEvents(t.Context(), store.AuditFilter{})
	require.NoError(t, err)
	require.Len(t, events, 2)
	require.Equal(t, "second", events[0].Action)
	detail := events[1].Detail
	require.True(t, utf8.ValidString(detail))
	require.NotContains(t, detail, "\x00")
	require.True(t, strings.HasSuffix(detail, "(8196 bytes in all)"))
}

func TestOverflowGoesToTheProcessLog(t *testing.T) {
	var output strings.Builder
	log := New(nil, slog.New(slog.NewTextHandler(&output, nil)))
	log.pending = make([]api.AuditEvent, maxPending)
	log.Record(api.AuditEvent{User: "ada", Action: "run"})
	require.Len(t, log.pending, maxPending)
	require.Contains(t, output.String(), "user=ada action=run")
}
