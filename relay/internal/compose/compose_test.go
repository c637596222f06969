package compose

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/farhand/farhand/protocol/api"
)

func TestRestartRecoversWhatWasComposed(t *testing.T) {
	request := api.StartAgent{
		Agent: "claude", Resume: "c1", Mode: "acceptEdits", ApprovalTimeout: "10m",
		Args: []string{"--plan", "--resume", "other", "--"}, Prompt: &api.Prompt{Text: "secret"},
	}
	options, err := AgentOptions(request)
	require.NoError(t, err)
	start, err := Agent(request, options)
	require.NoError(t, err)
	require.Equal(t, []string{
		"farhand-agent", "claude", "--resume", "c1", "--mode", "accept-edits", "--approval-timeout", "10m0s", "--", "--plan", "--resume", "other", "--",
	}, start.Command)
	recovered, err := Recover(start.Command)
	require.NoError(t, err)
	require.Equal(t, options, recovered)

	for _, foreign := range [][]string{nil, {"sh", "claude"}, {"farhand-agent", "claude", "--resume"}, {"farhand-agent", "claude", "--new"}} {
		_, err := Recover(foreign)
		require.Error(t, err, "%q", foreign)
	}
}
