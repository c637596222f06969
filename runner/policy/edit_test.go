package policy

import (
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// layouts are ways to write a policy, each of which edits must cope with.
var layouts = []string{
	"",
	"# only a comment",
	"allow = []\nprojects = []\nsandbox = {}",
	"allow = ['a' # one\n, 'b' # two, ]\n]\nsandbox.read = ['/x']\n",
	"allow = [ # none yet\n]\nprojects = [{ root = '/x' }]\nsandbox = { backend = 'landlock' }\n",
	"\"allow\" = ['a',]\r\n[[projects]] # first\r\nroot = '/x'\r\nread = [\r\n'/y',\r\n] # end\r\n[sandbox] # last",
	fullPolicy,
}

func (a *account) saved() string {
	content, err := os.ReadFile(a.File())
	require.NoError(a.t, err)
	return string(content)
}

func allow(rule string) func(*Editor) error {
	return func(e *Editor) error {
		_, err := e.Allow(rule)
		return err
	}
}

func TestEditsKeepEveryComment(t *testing.T) {
	a := newAccount(t)
	const rule = `say 'a "b"' \*`
	for _, layout := range layouts {
		before := a.mustLoad(layout)
		require.NoError(t, Edit(a.Host, func(e *Editor) error {
			require.NoError(t, allow(rule)(e))
			_, _, err := e.AddProject(a.path("my web"), "", []string{a.path("api")})
			require.NoError(t, err)
			require.NoError(t, e.AddUser("*"))
			return e.SetBackend("off")
		}), layout)

		p, err := Load(a.Host)
		require.NoError(t, err)
		assert.Equal(t, rule, p.Allow[len(before.Allow)].Text)
		assert.ElementsMatch(t, append(before.ProjectNames(), "my web"), p.ProjectNames())
		assert.Equal(t, append(before.Users, "*"), p.Users)
		assert.EqualValues(t, "off", p.Sandbox.Backend)
		for line := range strings.Lines(layout) {
			if _, comment, ok := strings.Cut(line, "#"); ok {
				assert.Contains(t, a.saved(), "#"+comment)
			}
		}
		if strings.Contains(layout, "\r\n") {
			assert.Equal(t, strings.Count(a.saved(), "\n"), strings.Count(a.saved(), "\r\n"))
		}
	}
}

func TestAnEditFollowsTheLayout(t *testing.T) {
	a := newAccount(t)
	for before, after := range map[string]string{
		"allow = ['a'] # why\n":      "allow = ['a', \"go\"] # why\n",
		"allow = [\n  'a' # why\n]":  "allow = [\n  'a', # why\n  \"go\",\n]",
		"allow = [\n\t'a',\n]\n":     "allow = [\n\t'a',\n\t\"go\",\n]\n",
		"allow = ['go  ...'] # same": "allow = ['go  ...'] # same",
	} {
		a.mustLoad(before)
		require.NoError(t, Edit(a.Host, allow("go")))
		assert.Equal(t, after, a.saved())
	}
}

func TestAnInvalidEditChangesNothing(t *testing.T) {
	a := newAccount(t)
	a.mustLoad(fullPolicy)
	assert.ErrorContains(t, Edit(a.Host, allow("a ... b")), "can only end")
	assert.ErrorContains(t, Edit(a.Host, func(e *Editor) error { return e.Replace([]byte("alow = 1")) }), "unknown key")
	assert.ErrorContains(t, Edit(a.Host, func(e *Editor) error {
		_, _, err := e.AddProject(a.path("web"), "api", nil)
		return err
	}), "already a project")
	assert.Equal(t, fullPolicy, a.saved())
}

func TestProjectsGetFreeNamesAndAreAddedOnce(t *testing.T) {
	a := newAccount(t)
	a.mustLoad(fullPolicy)
	require.NoError(t, os.Symlink("api", a.path("link")))
	require.NoError(t, Edit(a.Host, func(e *Editor) error {
		project, added, err := e.AddProject(a.path("link"), "", nil)
		assert.Equal(t, []any{"api", false, nil}, []any{project.Name, added, err})
		project, added, err = e.AddProject(a.path("web/api"), "", nil)
		assert.Equal(t, []any{"api-2", true}, []any{project.Name, added})
		return err
	}))
	assert.Contains(t, a.saved(), `root = "~/web/api"`)
}

func TestConcurrentEditsAllArrive(t *testing.T) {
	a := newAccount(t)
	a.mustLoad("")
	var wg sync.WaitGroup
	for i := range 8 {
		wg.Go(func() { assert.NoError(t, Edit(a.Host, allow(fmt.Sprint("program", i)))) })
	}
	wg.Wait()
	assert.Len(t, a.mustLoad(a.saved()).Allow, 8)
}
