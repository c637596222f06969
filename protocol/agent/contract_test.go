package agent

import (
	_ "embed"
	"encoding/json"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// contract has inputs (>), events (<) and a listed conversation (=). Programs
// depend on them, so lines may be added and none may change.
//
//go:embed testdata/contract.txt
var contract string

func TestLinesKeepTheirFormat(t *testing.T) {
	for line := range strings.Lines(contract) {
		direction, object, _ := strings.Cut(line, " ")
		var value any
		switch direction {
		case ">":
			in, err := ParseInput([]byte(object))
			require.NoError(t, err, line)
			value = in
		case "<":
			value, _ = ParseEvent([]byte(object))
		default:
			value = new(Conversation)
			require.NoError(t, json.Unmarshal([]byte(object), value))
		}
		again, err := json.Marshal(value)
		require.NoError(t, err)
		assert.JSONEq(t, object, string(again))
	}
}

func TestEveryNameIsPinnedAndDocumented(t *testing.T) {
	page, err := os.ReadFile("../../docs/agents.md")
	require.NoError(t, err)
	name := regexp.MustCompile(`(?:json:|(?:Type|Decision|Cause|State|Code|Mode|Delete\w+) +(?:= ))"([\w-]+)`)
	for _, file := range []string{"agent.go", "command.go", "input.go"} {
		source, err := os.ReadFile(file)
		require.NoError(t, err)
		names := name.FindAllStringSubmatch(string(source), -1)
		require.NotEmpty(t, names)
		for _, found := range names {
			assert.True(t, strings.Contains(contract, `"`+found[1]+`"`), "testdata lacks %s", found[1])
			assert.True(t, strings.Contains(string(page), "`"+found[1]+"`"), "the docs lack %s", found[1])
		}
	}
}

// The rules that setup has written into people's policies match these words in this order.
func TestCommandLinesKeepTheirFormat(t *testing.T) {
	o := Options{Agent: Claude, Resume: "c1", Mode: ModePlan, ApprovalTimeout: time.Minute, OnTimeout: Allow, Args: []string{"x"}}
	assert.Equal(t, "farhand-agent claude --resume c1 --mode plan --approval-timeout 1m0s --on-timeout allow -- x", strings.Join(o.Argv(), " "))
	assert.Equal(t, "farhand-agent codex --plan --on-timeout deny", strings.Join(Options{Agent: Codex, Plan: true, OnTimeout: Deny}.Argv(), " "))
	assert.Equal(t, "farhand-agent conversations --json", strings.Join(ConversationsArgv(), " "))
}
