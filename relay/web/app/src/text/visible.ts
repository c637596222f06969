// Characters that draw nothing, look like a plain space, or move their
// neighbours. With them, what is read would differ from what runs.
const hidden = /((?![\n\t ])[\p{Cc}\p{Cf}\p{Cs}\p{Z}\p{Default_Ignorable_Code_Point}\u2800])/u;

export interface Piece {
  text: string;
  /** The text is the escape for a character that would not show. */
  escape: boolean;
}

/** Splits text into runs that show as they are and escapes such as `\u202e`. */
export function pieces(text: string): Piece[] {
  return text
    .split(hidden)
    .map((part, i) => (i % 2 ? { text: escapeOf(part), escape: true } : { text: part, escape: false }))
    .filter((piece) => piece.text);
}

/** Whether prose holds such characters, besides those of emoji and the no-break space. */
export function hidesText(prose: string): boolean {
  return hidden.test(prose.replace(/\u00a0|(?<=\p{Extended_Pictographic})\ufe0f?\u200d?/gu, ""));
}

function escapeOf(char: string): string {
  if (char === "\r") return "\\r";
  const code = char.codePointAt(0) ?? 0;
  const hex = code.toString(16);
  if (code < 0x80) return `\\x${hex.padStart(2, "0")}`;
  return code > 0xffff ? `\\U${hex.padStart(8, "0")}` : `\\u${hex.padStart(4, "0")}`;
}

/** One line of untrusted text, for titles and lists. */
export function oneLine(text: string): string {
  return pieces(text.replace(/[\n\t]+/g, " "))
    .map((piece) => piece.text)
    .join("");
}

/** Drops a program's colours and cursor movements. */
export function withoutAnsi(text: string): string {
  return text.replace(/\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b]*(?:\x07|\x1b\\)/g, "").replaceAll("\r\n", "\n");
}

/** The address if it is one that a link may lead to. */
export function safeLink(address: string): string | undefined {
  try {
    const url = new URL(address);
    return ["https:", "http:", "mailto:"].includes(url.protocol) ? url.href : undefined;
  } catch {
    return undefined;
  }
}
