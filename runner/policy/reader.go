package policy

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2/unstable"

	"github.com/farhand/farhand/protocol/text"
)

// A reader merges documents into one Policy.
type reader struct {
	policy *Policy
	seen   map[string]Position // where each dotted key was first set
}

// A visitor takes in the value of the dotted key.
type visitor func(n *node, key string) error

type fields map[string]visitor

// A parser turns one value into a T. Its caller adds the place to its error.
type parser[T any] func(*node) (T, error)

func (r *reader) table(known fields) visitor {
	return eachKey(func(name string) visitor {
		return func(n *node, key string) error {
			visit := known[name]
			if visit == nil {
				return &fileError{n.at, fmt.Sprintf("unknown key %q%s", key, misplaced(name, slices.Sorted(maps.Keys(known))))}
			}
			err := visit(n, key)
			if _, ok := r.seen[key]; !ok {
				r.seen[key] = n.at
			}
			return err
		}
	})
}

// misplaced explains an unknown key. The commonest is one of the top level
// added at the end of the file, where TOML gives it to the last table.
func misplaced(name string, known []string) string {
	if slices.Contains([]string{"users", "allow", "files", "forward"}, name) {
		return "; " + name + " belongs at the top of the file, above the first [table]"
	}
	return suggest(name, known)
}

// suggest ends a complaint about typed with the nearest name, or else with all of them.
func suggest(typed string, names []string) string {
	if nearest := text.Nearest(typed, names); nearest != "" {
		return fmt.Sprintf("; did you mean %q?", nearest)
	}
	if len(names) == 0 {
		return ""
	}
	return "; choose from " + strings.Join(names, ", ")
}

// eachKey visits a table whose keys the owner chooses.
func eachKey(visitorFor func(name string) visitor) visitor {
	return func(n *node, key string) error {
		if n.kind != unstable.Table {
			return &fileError{n.at, fmt.Sprintf("%s must be a table, such as [%[1]s] with its keys below", key)}
		}
		for _, name := range n.keys {
			if err := visitorFor(name)(n.field[name], strings.TrimPrefix(key+"."+name, ".")); err != nil {
				return err
			}
		}
		return nil
	}
}

// single reads a value that only one file may set.
func single[T any](r *reader, into *T, parse parser[T]) visitor {
	return func(n *node, key string) (err error) {
		if first, ok := r.seen[key]; ok {
			return &fileError{n.at, fmt.Sprintf("%s is already set at %s; keep one of the two", key, first)}
		}
		r.seen[key] = n.at
		if *into, err = parse(n); err != nil {
			return &fileError{n.at, key + ": " + err.Error()}
		}
		return nil
	}
}

// list reads an array, to which every file may add.
func list[T any](into *[]T, parse parser[T]) visitor {
	return func(n *node, key string) error {
		if n.kind != unstable.Array {
			return &fileError{n.at, key + " must be a list: put [ and ] around its value"}
		}
		for _, item := range n.items {
			value, err := parse(item)
			if err != nil {
				return &fileError{item.at, key + ": " + err.Error()}
			}
			*into = append(*into, value)
		}
		return nil
	}
}

// notEmpty guards a list that narrows a grant, where [] could mean all or none.
func notEmpty(visit visitor) visitor {
	return func(n *node, key string) error {
		if n.kind == unstable.Array && len(n.items) == 0 {
			return &fileError{n.at, key + " is empty; name at least one, or remove the key"}
		}
		return visit(n, key)
	}
}

// quoted parses a string.
func quoted[T any](parse func(string) (T, error)) parser[T] {
	return func(n *node) (T, error) {
		var none T
		switch {
		case n.kind != unstable.String:
			return none, errors.New("expected text in quotes")
		case strings.ContainsRune(n.text, 0):
			return none, errors.New("the text holds a NUL character")
		}
		return parse(n.text)
	}
}

func checked(check func(string) error) parser[string] {
	return quoted(func(s string) (string, error) { return s, check(s) })
}

func oneOf[T ~string](values ...T) parser[T] {
	return quoted(func(s string) (T, error) {
		if slices.Contains(values, T(s)) {
			return T(s), nil
		}
		names := make([]string, len(values))
		for i, value := range values {
			names[i] = string(value)
		}
		return "", fmt.Errorf("unknown value %q%s", s, suggest(s, names))
	})
}
