package proposals

import (
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/farhand/farhand/protocol/api"
	"github.com/farhand/farhand/protocol/text"
)

func TestReadAnswer(t *testing.T) {
	type version = api.PlanVersion
	full := strings.Repeat("é", api.MaxPlan)
	for name, c := range map[string]struct {
		answer string
		state  api.ProposalState
		want   version
	}{
		"plain":             {"\n1. Do it.\r\n\t2. Test 日本語.  \n", api.ProposalPlanned, version{Plan: "1. Do it.\n 2. Test 日本語."}},
		"hidden characters": {"a\x1b[2Kb\rc\u202ed\u200be\U000e0041f\ufe0fg\u2028h\u00a0i\x00\ue000", api.ProposalPlanned, version{Plan: "a[2Kbcdefgh i"}},
		"empty lines":       {"a" + strings.Repeat("\n \u200b", 500) + "\nb", api.ProposalPlanned, version{Plan: "a\n\nb"}},
		"at the limit":      {full, api.ProposalPlanned, version{Plan: full}},
		"a line ends there": {full + "\nmore", api.ProposalPlanned, version{Plan: full, Cut: true}},
		"cut in a deletion": {full[40:] + "\nDelete: dir src/generated", api.ProposalPlanned, version{Plan: full[40:], Cut: true}},
		"one long line":     {full + "x", api.ProposalFailed, version{Cut: true, Reason: "the first line of the planner's answer is over the limit of 4000 characters"}},
		"nothing visible":   {"\u200b\n", api.ProposalFailed, version{Reason: "the planner's answer was empty"}},
		"refusal":           {"NO PLAN: it asks for a key", api.ProposalRefused, version{Reason: "it asks for a key"}},
		"decorated refusal": {"I looked.\n\n**NO\u200b PLAN**\nToo vague.", api.ProposalRefused, version{Reason: "Too vague."}},
		"bare refusal":      {"NO PLAN", api.ProposalRefused, version{Reason: "the planner gave no reason"}},
	} {
		var got version
		assert.Equal(t, c.state, readAnswer(c.answer, &got), name)
		assert.Equal(t, c.want, got, name)
	}
}

func FuzzReadAnswer(f *testing.F) {
	f.Add("a\u202e\n\n\nDelete: file b\xff", 300)
	f.Fuzz(func(t *testing.T, answer string, times int) {
		answer = strings.Repeat(answer, max(times%400, 1))
		var v api.PlanVersion
		readAnswer(answer, &v)
		require.True(t, (v.Plan == "") != (v.Reason == ""))
		require.LessOrEqual(t, utf8.RuneCountInString(v.Plan), api.MaxPlan)
		require.Equal(t, v.Plan, text.Lines(v.Plan), "showing a plan changes nothing in it")
		require.True(t, v.Plan == "" || strings.HasPrefix(clean(answer)+"\n", v.Plan+"\n"), "a plan is whole lines")
	})
}
