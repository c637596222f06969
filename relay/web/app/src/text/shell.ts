/** Writes an argument list as a shell would read it. */
export function quote(argv: readonly string[]): string {
  return argv.map((word) => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", `'\\''`)}'`)).join(" ");
}

/**
 * Splits a typed command into arguments. No shell runs it, so whatever only a
 * shell understands is refused rather than passed on as a word.
 */
export function split(line: string): string[] {
  const token = /(\s+)|'([^']*)'|"((?:[^"\\]|\\.)*)"|\\(.)|([^\s'"\\|&;<>$`]+)|(.)/gs;
  const words: string[] = [];
  let inWord = false;
  for (const [, space, single, double, escaped, plain, other] of line.matchAll(token)) {
    if (other && `'"\\`.includes(other)) throw new Error(`The command has an unfinished ${other}.`);
    if (other) throw new Error(`No shell reads this command, so ${other} has no meaning. Quote it, or use sh -c '…'.`);
    if (!space) {
      const part = single ?? double?.replace(/\\(["\\$`])/g, "$1") ?? escaped ?? plain ?? "";
      words.push((inWord ? words.pop() : "") + part);
    }
    inWord = !space;
  }
  return words;
}
