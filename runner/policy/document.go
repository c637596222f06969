package policy

import (
	"bytes"
	"errors"
	"fmt"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"
)

// Position is a line of a policy file.
type Position struct {
	File string
	Line int
}

func (p Position) String() string {
	if p.Line == 0 {
		return p.File
	}
	return fmt.Sprintf("%s:%d", p.File, p.Line)
}

// A node is a TOML value that remembers where it was written. Decoding into
// structs would lose that, and errors, explanations and edits all need it.
type node struct {
	kind  unstable.Kind // Table for every way of writing a table, Array likewise
	at    Position
	text  string  // of a scalar
	items []*node // of an array
	keys  []string
	field map[string]*node

	// start and end bound the value in its file. They are zero for a table or
	// array that headers or dotted keys define.
	start, end int
	// body is the offset of the line after a table's header, if it has one.
	body int
}

func newTable(at Position) *node {
	return &node{kind: unstable.Table, at: at, field: map[string]*node{}}
}

func (n *node) put(key string, value *node) *node {
	n.keys = append(n.keys, key)
	n.field[key] = value
	return value
}

// find returns the value at a path of keys, or nil.
func (n *node) find(path ...string) *node {
	for _, key := range path {
		if n = n.field[key]; n == nil {
			return nil
		}
	}
	return n
}

// parseDocument returns the top-level table of a file.
func parseDocument(file string, data []byte) (*node, error) {
	// The decoder enforces what the parser leaves open, such as unique keys, so
	// the tree below is built from valid TOML only.
	if err := toml.Unmarshal(data, new(map[string]any)); err != nil {
		return nil, syntaxError(file, data, err)
	}
	b := treeBuilder{file: file, data: data, line: 1}
	b.parser.Reset(data)
	root := newTable(Position{File: file})
	current := root
	for b.parser.NextExpression() {
		expr := b.parser.Expression()
		if expr.Kind == unstable.KeyValue {
			b.assign(current, expr)
		} else {
			current = b.open(root, expr)
		}
	}
	if err := b.parser.Error(); err != nil {
		return nil, syntaxError(file, data, err)
	}
	return root, nil
}

func syntaxError(file string, data []byte, err error) error {
	at := Position{File: file}
	cause := strings.TrimPrefix(err.Error(), "toml: ")
	if decode, ok := errors.AsType[*toml.DecodeError](err); ok {
		at.Line, _ = decode.Position()
		if lines := bytes.Split(data, []byte("\n")); at.Line >= 1 && at.Line <= len(lines) {
			cause += syntaxHint(string(lines[at.Line-1]))
		}
	}
	return &fileError{at, cause}
}

// syntaxHint names the slips that a parser's message does not explain.
func syntaxHint(line string) string {
	_, value, assigns := strings.Cut(line, "=")
	switch {
	case strings.ContainsAny(line, "“”‘’"):
		return `; use straight quotes (")`
	case strings.Contains(line, "\u00a0"):
		return "; the line holds a no-break space"
	case assigns && strings.TrimSpace(value) != "" && !strings.ContainsAny(value, `"'`):
		return `; text goes in quotes, and true and false are lower case`
	}
	return ""
}

type treeBuilder struct {
	file   string
	data   []byte
	parser unstable.Parser
	// offset is on this line. Positions are asked for in rising order.
	offset, line int
}

func (b *treeBuilder) position(offset int) Position {
	if offset > b.offset {
		b.line += bytes.Count(b.data[b.offset:offset], []byte("\n"))
		b.offset = offset
	}
	return Position{b.file, b.line}
}

// descend follows all but the last part of expr's key, making tables as needed.
func (b *treeBuilder) descend(table *node, expr *unstable.Node) (parent *node, key string, keyEnd int) {
	for parts := expr.Key(); parts.Next(); {
		part := parts.Node()
		key, keyEnd = string(part.Data), int(part.Raw.Offset+part.Raw.Length)
		if parts.IsLast() {
			break
		}
		next := table.field[key]
		switch {
		case next == nil:
			next = table.put(key, newTable(b.position(keyEnd)))
		case next.kind == unstable.Array:
			next = next.items[len(next.items)-1]
		}
		table = next
	}
	return table, key, keyEnd
}

// open returns the table that a [header] or [[header]] begins.
func (b *treeBuilder) open(root *node, header *unstable.Node) *node {
	parent, key, keyEnd := b.descend(root, header)
	table := newTable(b.position(keyEnd))
	switch existing := parent.field[key]; {
	case header.Kind == unstable.ArrayTable && existing == nil:
		parent.put(key, &node{kind: unstable.Array, at: table.at, items: []*node{table}})
	case header.Kind == unstable.ArrayTable:
		existing.items = append(existing.items, table)
	case existing == nil:
		parent.put(key, table)
	default:
		table = existing
	}
	table.body = len(b.data)
	if i := bytes.IndexByte(b.data[keyEnd:], '\n'); i >= 0 {
		table.body = keyEnd + i + 1
	}
	return table
}

func (b *treeBuilder) assign(table *node, pair *unstable.Node) {
	parent, key, keyEnd := b.descend(table, pair)
	value := b.value(pair.Value(), b.position(keyEnd))
	value.start = len(b.data) - len(bytes.TrimLeft(b.data[keyEnd:], " \t="))
	value.end = int(pair.Raw.Offset + pair.Raw.Length)
	parent.put(key, value)
}

func (b *treeBuilder) value(v *unstable.Node, at Position) *node {
	switch v.Kind {
	case unstable.Array:
		array := &node{kind: unstable.Array, at: at}
		for items := v.Children(); items.Next(); {
			item := items.Node()
			array.items = append(array.items, b.value(item, b.position(int(item.Raw.Offset))))
		}
		return array
	case unstable.InlineTable:
		table := newTable(at)
		for pairs := v.Children(); pairs.Next(); {
			b.assign(table, pairs.Node())
		}
		return table
	}
	start := int(v.Raw.Offset)
	return &node{kind: v.Kind, at: at, text: string(v.Data), start: start, end: start + int(v.Raw.Length)}
}

// A fileError is a fault in a policy file.
type fileError struct {
	at    Position
	cause string
}

func (e *fileError) Error() string { return e.at.String() + ": " + e.cause }
