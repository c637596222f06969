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

/**
 * The keys that a phone's keyboard lacks. Ctrl holds for the next key. The bar
 * is there before the terminal, which takes the room that is left.
 */
export function KeyBar({ terminal, control }: { terminal?: Terminal; control: Signal<boolean> }) {
  const key = (sign: string, press: (terminal: Terminal) => void, name = sign, pressed?: boolean) => (
    <button
      key={name}
      type="button"
      aria-label={name}
      aria-pressed={pressed}
      // The terminal keeps the focus, or the keyboard would close at each tap.
      onMouseDown={(event) => event.preventDefault()}
      onClick={() => terminal && press(terminal)}
    >
      {sign}
    </button>
  );
  const holdControl = (target: Terminal) => {
    control.value = !control.value;
    target.focus();
  };
  return (
    <div class="bar keys" role="toolbar" aria-label="Terminal keys">
      {key("Esc", (target) => target.input("\x1b"))}
      {key("Ctrl", holdControl, "Ctrl", control.value)}
      {key("Tab", (target) => target.input("\t"))}
      {arrowSigns.map(([arrow, sign]) =>
        key(sign, (target) => target.input(arrowSequence(arrow, target.modes.applicationCursorKeysMode, control.value)), arrow),
      )}
      {key("Paste", (target) => orToast(paste(target)))}
      {key("Text", (target) => openDialog(<SelectableText text={textOf(target)} />), "Select text")}
      {[..."|~/-"].map((char) => key(char, (target) => target.input(char)))}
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
