export interface DiffLine {
  kind: "same" | "added" | "removed" | "header";
  text: string;
}

/** Classifies the lines of a unified diff. No line is left out. */
export function parseDiff(diff: string): DiffLine[] {
  // Inside a hunk "--- x" is a removed line, so the hunk's length is counted down.
  let left = 0;
  return diff
    .replace(/\n$/, "")
    .split("\n")
    .map((text) => {
      const hunk = /^@@ -\d+(?:,(\d+))? \+\d+(?:,(\d+))? @@/.exec(text);
      if (hunk) left = Number(hunk[1] ?? 1) + Number(hunk[2] ?? 1);
      if (text.startsWith("@@") || (left <= 0 && /^(--- |\+\+\+ |diff |index )/.test(text))) return { kind: "header", text };
      const kind = text.startsWith("+") ? "added" : text.startsWith("-") ? "removed" : "same";
      if (!text.startsWith("\\")) left -= kind === "same" ? 2 : 1;
      return { kind, text };
    });
}

/** Marks the lines of each text that the other lacks. Plans are short, so no alignment is tried. */
export function compareLines(before: string, after: string): [DiffLine[], DiffLine[]] {
  const mark = (text: string, other: string, kind: DiffLine["kind"]) => {
    const unmatched = other.split("\n");
    return text.split("\n").map((line): DiffLine => {
      const at = unmatched.indexOf(line);
      if (at >= 0) unmatched.splice(at, 1);
      return { kind: at >= 0 || !line.trim() ? "same" : kind, text: line };
    });
  };
  return [mark(before, after, "removed"), mark(after, before, "added")];
}
