export const arrows = { Left: "D", Down: "B", Up: "A", Right: "C" } as const;

/** What an arrow key sends. Programs such as vim ask for the application form. */
export function arrowSequence(arrow: keyof typeof arrows, application: boolean, control: boolean): string {
  return (control ? "\x1b[1;5" : application ? "\x1bO" : "\x1b[") + arrows[arrow];
}

/** What a typed character sends while Ctrl is held. */
export function withControl(typed: string): string {
  if (/^[@-_a-z]$/.test(typed)) return String.fromCharCode(typed.charCodeAt(0) & 0x1f);
  return { " ": "\0", "/": "\x1f", "?": "\x7f" }[typed.length === 1 ? typed : ""] ?? typed;
}
