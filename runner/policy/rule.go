package policy

import (
	"errors"
	"path/filepath"
	"slices"
	"strings"
	"unicode"
)

// A Rule says which command lines may start.
type Rule struct {
	Text string
	At   Position

	program pattern
	args    []pattern
	anyMore bool // further arguments may follow args
}

// A pattern is one word of a rule, cut at its wildcards: "*.sh" is {"", ".sh"}.
type pattern []string

// parseRule splits text into words as a shell would. Quoting makes a space, a
// * or a ... stand for itself.
func parseRule(text, home string) (Rule, error) {
	words, err := splitRule(text)
	if err != nil {
		return Rule{}, err
	}
	if len(words) == 0 {
		return Rule{}, errors.New(`a rule is empty; name a program, or "*" for any`)
	}
	rule := Rule{Text: text, program: words[0].pattern, anyMore: len(words) == 1}
	for i, word := range words {
		switch {
		case word.bare == "..." && (i == 0 || i < len(words)-1):
			return Rule{}, errors.New(`... can only end a rule, as in "go test ..."`)
		case word.bare == "...":
			rule.anyMore = true
		case slices.Contains([]string{"&&", "||", "|", ";"}, word.bare):
			return Rule{}, errors.New("a rule is one command and no shell reads it, so " + word.bare + " would be an argument; quote it if it is one")
		case i > 0:
			rule.args = append(rule.args, word.pattern)
		}
	}
	if rest, ok := strings.CutPrefix(rule.program[0], "~/"); ok {
		rule.program[0] = strings.TrimSuffix(home, "/") + "/" + rest
	}
	return rule, nil
}

type ruleWord struct {
	pattern pattern
	bare    string // the word, if no part of it was quoted
}

func splitRule(text string) ([]ruleWord, error) {
	var (
		words          []ruleWord
		parts          pattern
		part           strings.Builder
		quote          rune
		inWord, quoted bool
		escaped        bool
	)
	endWord := func() {
		word := ruleWord{pattern: append(parts, part.String())}
		if !quoted {
			word.bare = strings.Join(word.pattern, "*")
		}
		words = append(words, word)
		parts, inWord, quoted = nil, false, false
		part.Reset()
	}
	for _, c := range text {
		switch {
		case escaped:
			escaped = false
			part.WriteRune(c)
		case quote != 0 && c == quote:
			quote = 0
		case quote != 0:
			part.WriteRune(c)
		case unicode.IsSpace(c):
			if inWord {
				endWord()
			}
			continue
		case c == '\\':
			escaped, quoted = true, true
		case c == '"' || c == '\'':
			quote, quoted = c, true
		case c == '*':
			parts = append(parts, part.String())
			part.Reset()
		default:
			part.WriteRune(c)
		}
		inWord = true
	}
	if quote != 0 || escaped {
		return nil, errors.New("a quote or backslash in the rule is never closed")
	}
	if inWord {
		endWord()
	}
	return words, nil
}

// matches reports whether word fits p. A wildcard never stands for an option's
// leading dash or for a way into another folder.
func (p pattern) matches(word string) bool {
	if len(p) == 1 {
		return word == p[0]
	}
	literal := strings.Join(p, "*")
	if strings.HasPrefix(word, "-") && p[0] == "" || strings.Count(word, "/") != strings.Count(literal, "/") {
		return false
	}
	wanted := strings.Split(literal, "/")
	for i, element := range strings.Split(word, "/") {
		if element == ".." && wanted[i] != ".." || element == "" && wanted[i] != "" && len(wanted) > 1 {
			return false
		}
	}
	// With equally many slashes on both sides, none is left for a wildcard.
	rest, ok := strings.CutPrefix(word, p[0])
	if !ok {
		return false
	}
	for _, part := range p[1 : len(p)-1] {
		if _, rest, ok = strings.Cut(rest, part); !ok {
			return false
		}
	}
	return strings.HasSuffix(rest, p[len(p)-1])
}

// A command is a request's argv with its program located.
type command struct {
	argv []string
	// name is set if the program is what the policy's PATH gives for that name.
	name string
	// path is the file that would be executed: absolute and clean, or empty if
	// name is not on the PATH.
	path string
	// alias is another way to path, through a linked folder.
	alias string
	root  string // of the project, which relative rules start from
}

// isWildcard reports whether r is the rule that allows anything.
func (r Rule) isWildcard() bool {
	return r.anyMore && len(r.args) == 0 && slices.Equal(r.program, pattern{"", ""})
}

func (r Rule) sameAs(other Rule) bool {
	return r.anyMore == other.anyMore && slices.Equal(r.program, other.program) &&
		slices.EqualFunc(r.args, other.args, slices.Equal)
}

func (r Rule) matches(c command) bool {
	return r.isWildcard() || r.matchesProgram(c) && r.matchesArgs(c.argv[1:])
}

func (r Rule) matchesProgram(c command) bool {
	switch {
	case !strings.Contains(strings.Join(r.program, ""), "/"):
		return c.name != "" && r.program.matches(c.name)
	case c.path == "":
		return false
	}
	// NUL cannot occur in a path, so it carries the wildcards through Clean.
	joined := strings.Join(r.program, "\x00")
	if !filepath.IsAbs(joined) {
		joined = filepath.Join(c.root, joined)
	}
	want := pattern(strings.Split(filepath.Clean(joined), "\x00"))
	return want.matches(c.path) || c.alias != "" && want.matches(c.alias)
}

func (r Rule) matchesArgs(args []string) bool {
	if len(args) < len(r.args) || len(args) > len(r.args) && !r.anyMore {
		return false
	}
	for i, want := range r.args {
		if !want.matches(args[i]) {
			return false
		}
	}
	return true
}

func firstMatch(rules []Rule, c command) (Rule, bool) {
	for _, rule := range rules {
		if rule.matches(c) {
			return rule, true
		}
	}
	return Rule{}, false
}
