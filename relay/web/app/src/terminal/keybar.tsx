import type { Signal } from "@preact/signals";
import type { Terminal } from "@xterm/xterm";
import { Dialog, openDialog } from "../ui/dialog";
import { orToast } from "../ui/hooks";
import { textOf } from "./emulator";
import { arrowSequence } from "./keys";

const arrowSigns = [
  ["Left", "←"],
  ["Down", "↓"],
  ["Up", "↑"],
  ["Right", "→"],
] as const;

/** The keys that a phone's keyboard lacks. Ctrl holds for the next key. */
export function KeyBar({ terminal, control }: { terminal: Terminal; control: Signal<boolean> }) {
  const key = (sign: string, press: () => void, name = sign, pressed?: boolean) => (
    // The terminal keeps the focus, or the keyboard would close at each tap.
    <button key={name} type="button" aria-label={name} aria-pressed={pressed} onMouseDown={(event) => event.preventDefault()} onClick={press}>
      {sign}
    </button>
  );
  const holdControl = () => {
    control.value = !control.value;
    terminal.focus();
  };
  return (
    <div class="bar keys" role="toolbar" aria-label="Terminal keys">
      {key("Esc", () => terminal.input("\x1b"))}
      {key("Ctrl", holdControl, "Ctrl", control.value)}
      {key("Tab", () => terminal.input("\t"))}
      {arrowSigns.map(([arrow, sign]) =>
        key(sign, () => terminal.input(arrowSequence(arrow, terminal.modes.applicationCursorKeysMode, control.value)), arrow),
      )}
      {key("Paste", () => orToast(paste(terminal)))}
      {key("Text", () => openDialog(<SelectableText text={textOf(terminal)} />), "Select text")}
      {[..."|~/-"].map((char) => key(char, () => terminal.input(char)))}
    </div>
  );
}

async function paste(terminal: Terminal) {
  try {
    terminal.paste(await navigator.clipboard.readText());
  } catch {
    throw new Error("This browser does not let the page read the clipboard. Paste from your keyboard.");
  }
}

// A finger cannot select in the terminal itself.
function SelectableText({ text }: { text: string }) {
  return (
    <Dialog title="Select and copy">
      <div class="code">
        <pre>{text.split("\n").slice(-200).join("\n")}</pre>
      </div>
    </Dialog>
  );
}
