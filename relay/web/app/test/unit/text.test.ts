import assert from "node:assert/strict";
import { test } from "node:test";
import { parseCast } from "../../src/terminal/cast";
import { arrowSequence, withControl } from "../../src/terminal/keys";
import { compareLines, parseDiff } from "../../src/text/diff";
import { clock, dollars, relativeTime } from "../../src/text/format";
import { quote, split } from "../../src/text/shell";
import { hidesText, oneLine, pieces, safeLink, withoutAnsi } from "../../src/text/visible";

test("characters that hide or reorder text show as escapes", () => {
  assert.equal(oneLine("a\u202eb\u200bc\x1bd\re\u00a0f\u{e0041}\ufe0f\u3164\ud800"), "a\\u202eb\\u200bc\\x1bd\\re\\u00a0f\\U000e0041\\ufe0f\\u3164\\ud800");
  assert.deepEqual(pieces("日本語 é\n\t🙂"), [{ text: "日本語 é\n\t🙂", escape: false }]);
  assert.deepEqual(["\u26a0\ufe0f mind\u00a0this", "a\u202eb", "a\u200db"].map(hidesText), [false, true, true]);
});

test("a link leads only to the web or to mail", () => {
  for (const address of ["javascript:void 0", " JaVa\tscript:void 0", "data:text/html,x", "file:///x", "#/settings", "//example.org", ""]) {
    assert.equal(safeLink(address), undefined, address);
  }
  assert.equal(safeLink("https://example.org/a b"), "https://example.org/a%20b");
});

test("a tool's colours are dropped", () => {
  assert.equal(withoutAnsi("\x1b[1;32mok\x1b[0m\r\n\x1b]0;title\x07x"), "ok\nx");
});

test("a quoted command splits into the same words", () => {
  for (const words of [["ls"], ["sh", "-c", "echo 'a' \"b\" | wc; $X `y`"], ["", "a b", "\\", "\n", "日本"], []]) {
    assert.deepEqual(split(quote(words)), words);
  }
  assert.deepEqual(split(String.raw`  git commit -m"a \"b\"" c\ d `), ["git", "commit", '-ma "b"', "c d"]);
});

test("what only a shell understands is refused", () => {
  assert.throws(() => split("make && make test"), /No shell reads/);
  assert.throws(() => split("echo 'open"), /unfinished '/);
});

test("a removed line that looks like a header is still a removed line", () => {
  const kinds = parseDiff("--- a/x\n+++ b/x\n@@ -1,2 +1,2 @@\n same\n--- gone\n+++ new\n--- a/y\n").map(({ kind }) => kind);
  assert.deepEqual(kinds, ["header", "header", "header", "same", "removed", "added", "header"]);
});

test("comparing plans marks the lines that differ, repeats included", () => {
  const kinds = compareLines("a\nb", "a\nc\na").map((lines) => lines.map(({ kind }) => kind));
  assert.deepEqual(kinds, [
    ["same", "removed"],
    ["same", "added", "added"],
  ]);
});

test("times and money read well", () => {
  assert.deepEqual([-30e3, -90e3, 3595e3, 7300e3, -3 * 86_400e3].map((time) => relativeTime(time, 0)), ["just now", "1m ago", "in 1h", "in 2h", "3d ago"]);
  assert.deepEqual([5, 65, 3725].map(clock), ["0:05", "1:05", "1:02:05"]);
  assert.deepEqual([0, 0.004, 1.239].map(dollars), ["$0.00", "<$0.01", "$1.24"]);
});

test("the key bar sends what a keyboard would", () => {
  assert.deepEqual(["c", "C", "[", " ", "1", "word"].map(withControl), ["\x03", "\x03", "\x1b", "\0", "1", "word"]);
  assert.deepEqual([arrowSequence("Up", false, false), arrowSequence("Up", true, false), arrowSequence("Left", true, true)], ["\x1b[A", "\x1bOA", "\x1b[1;5D"]);
});

test("a recording loses its long pauses and its bad lines", () => {
  const lines = ['{"width":1e9,"height":2}', '[1,"o","a"]', "{", '[900,"r","100x30"]', '[901,"r","0x99999"]', '["x","o","b"]', '[900.5,"o","c"]'];
  assert.deepEqual(parseCast(lines.join("\n")), {
    size: { cols: 80, rows: 24 },
    steps: [
      { at: 1, change: "a" },
      { at: 3, change: { cols: 100, rows: 30 } },
      { at: 3.5, change: "c" },
    ],
    duration: 3.5,
  });
});
