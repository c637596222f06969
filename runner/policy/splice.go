package policy

import (
	"bytes"
	"slices"
	"strings"
)

// This file places new text in a document that is known to be a valid policy.

// splice replaces text[start:end], in the file's own line endings.
func (e *Editor) splice(start, end int, with string) error {
	if bytes.Contains(e.text, []byte("\r\n")) {
		with = strings.ReplaceAll(strings.ReplaceAll(with, "\r\n", "\n"), "\n", "\r\n")
	}
	return e.Replace(slices.Concat(e.text[:start], []byte(with), e.text[end:]))
}

// insertLines puts whole lines at offset, which starts a line or ends the text.
func (e *Editor) insertLines(offset int, lines string) error {
	if offset > 0 && e.text[offset-1] != '\n' {
		lines = "\n" + lines
	}
	return e.splice(offset, offset, lines)
}

func (e *Editor) lineStart(offset int) int { return bytes.LastIndexByte(e.text[:offset], '\n') + 1 }

func (e *Editor) nextLine(offset int) int {
	if i := bytes.IndexByte(e.text[offset:], '\n'); i >= 0 {
		return offset + i + 1
	}
	return len(e.text)
}

// table returns the table called name, or the top level for "".
func (e *Editor) table(name string) (*node, error) {
	root, err := parseDocument(e.host.File(), e.text)
	if err != nil || name == "" {
		return root, err
	}
	return root.find(name), nil
}

// set gives key the value that literal spells.
func (e *Editor) set(tableName, key, literal string) error {
	table, err := e.table(tableName)
	pair := key + " = " + literal
	switch {
	case err != nil:
		return err
	case table == nil:
		return e.insertLines(len(e.text), "\n["+tableName+"]\n"+pair+"\n")
	case table.field[key] != nil:
		return e.splice(table.field[key].start, table.field[key].end, literal)
	case table.body > 0:
		return e.insertLines(table.body, pair+"\n")
	case table.end > 0 && len(table.keys) > 0:
		return e.splice(table.start+1, table.start+1, " "+pair+",")
	case table.end > 0:
		return e.splice(table.start, table.end, "{ "+pair+" }")
	case tableName != "":
		pair = tableName + "." + pair
	}
	return e.insertLines(0, pair+"\n")
}

// append adds a string to the array at key.
func (e *Editor) append(tableName, key, item string) error {
	table, err := e.table(tableName)
	if err != nil {
		return err
	}
	if table == nil || table.field[key] == nil {
		return e.set(tableName, key, "["+Quote(item)+"]")
	}
	array := table.field[key]
	if len(array.items) == 0 {
		return e.splice(array.start+1, array.start+1, Quote(item))
	}
	last, closing := array.items[len(array.items)-1], array.end-1
	closingLine := e.lineStart(closing)
	if closingLine <= last.end {
		return e.splice(last.end, last.end, ", "+Quote(item))
	}
	// The array has a line for each item, so the new one gets its own too.
	line := e.text[e.lineStart(last.start):]
	indent := line[:len(line)-len(bytes.TrimLeft(line, " \t"))]
	between := string(e.text[last.end:closingLine])
	if !strings.HasPrefix(withoutComments(string(e.text[last.end:closing])), ",") {
		between = "," + between
	}
	return e.splice(last.end, closingLine, between+string(indent)+Quote(item)+",\n")
}

// withoutComments returns the punctuation of text that holds no strings.
func withoutComments(text string) (punctuation string) {
	for line := range strings.Lines(text) {
		code, _, _ := strings.Cut(line, "#")
		punctuation += strings.TrimSpace(code)
	}
	return punctuation
}

// insertProject puts a [[projects]] entry after the last one, or at the end.
func (e *Editor) insertProject(entry string) error {
	root, err := e.table("")
	if err != nil {
		return err
	}
	projects, offset := root.find("projects"), len(e.text)
	switch {
	case projects == nil:
	case projects.end > 0: // written as projects = [{...}]
		pairs := strings.Split(strings.TrimSpace(entry), "\n")[1:]
		return e.splice(projects.start+1, projects.start+1, "{ "+strings.Join(pairs, ", ")+" }, ")
	default:
		last := projects.items[len(projects.items)-1]
		offset = e.nextLine(last.field[last.keys[len(last.keys)-1]].end)
	}
	return e.insertLines(offset, "\n"+entry)
}
