package approval

import (
	"strings"
	"unicode"

	"mvdan.cc/sh/v3/syntax"
)

// maxScript bounds the parser's recursion. A longer command is simply asked about.
const maxScript = 64 << 10

func parse(command string) (*syntax.File, bool) {
	// Shells and this parser disagree about carriage returns and the like.
	odd := func(r rune) bool { return r != '\n' && r != '\t' && unicode.IsControl(r) }
	if len(command) > maxScript || strings.ContainsFunc(command, odd) {
		return nil, false
	}
	file, err := syntax.NewParser(syntax.KeepComments(true)).Parse(strings.NewReader(command), "")
	return file, err == nil && len(file.Stmts) > 0 && len(file.Last) == 0
}

// Words returns the arguments of a command that is one program with literal words, and nothing else.
func Words(command string) ([]string, bool) {
	file, ok := parse(command)
	if !ok || len(file.Stmts) != 1 || !plainStatement(file.Stmts[0]) || len(file.Stmts[0].Redirs) > 0 {
		return nil, false
	}
	call, ok := file.Stmts[0].Cmd.(*syntax.CallExpr)
	if !ok || len(call.Assigns) > 0 {
		return nil, false
	}
	words := make([]string, len(call.Args))
	for i, arg := range call.Args {
		if words[i], ok = literal(arg); !ok {
			return nil, false
		}
	}
	return words, true
}

// literalScript returns a form of command that is the same however it is spaced. It refuses
// anything but lists and pipelines of programs with literal words, since an expansion can mean
// something new each time.
func literalScript(command string) (canonical string, ok bool) {
	file, ok := parse(command)
	if !ok {
		return "", false
	}
	syntax.Walk(file, func(node syntax.Node) bool {
		switch node := node.(type) {
		case nil, *syntax.File, *syntax.CallExpr, *syntax.BinaryCmd, *syntax.Lit:
		case *syntax.Stmt:
			ok = ok && plainStatement(node)
		case *syntax.Assign:
			ok = ok && node.Index == nil
		case *syntax.Redirect:
			ok = ok && node.Hdoc == nil
		case *syntax.Word:
			_, isLiteral := literal(node)
			ok = ok && isLiteral
			return false
		default:
			ok = false
		}
		return ok
	})
	var out strings.Builder
	if !ok || syntax.NewPrinter().Print(&out, file) != nil {
		return "", false
	}
	return out.String(), true
}

func plainStatement(s *syntax.Stmt) bool {
	return !s.Negated && !s.Background && !s.Coprocess && !s.Disown && len(s.Comments) == 0
}

// literal returns the value of a word that neither bash nor zsh expands.
func literal(word *syntax.Word) (string, bool) {
	var value strings.Builder
	for i, part := range word.Parts {
		switch part := part.(type) {
		case *syntax.Lit:
			if strings.ContainsAny(part.Value, `*?[]{}~\$!^#`) || i == 0 && strings.HasPrefix(part.Value, "=") {
				return "", false
			}
			value.WriteString(part.Value)
		case *syntax.SglQuoted:
			if part.Dollar {
				return "", false
			}
			value.WriteString(part.Value)
		case *syntax.DblQuoted:
			if part.Dollar {
				return "", false
			}
			for _, inner := range part.Parts {
				lit, ok := inner.(*syntax.Lit)
				if !ok || strings.Contains(strings.NewReplacer(`\\`, "", `\$`, "").Replace(lit.Value), "$") {
					return "", false
				}
				value.WriteString(doubleQuoted.Replace(lit.Value))
			}
		default:
			return "", false
		}
	}
	return value.String(), true
}

var doubleQuoted = strings.NewReplacer(`\\`, `\`, `\"`, `"`, `\$`, `$`, "\\`", "`", "\\\n", "")
