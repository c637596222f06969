import type { Signal } from "@preact/signals";
import type { Terminal } from "@xterm/xterm";
import { linkAddress } from "../api/http";
import type { Session } from "../api/types";
import { toast } from "../state/toasts";
import { count } from "../text/format";
import { oneLine } from "../text/visible";
import { copy } from "../ui/controls";
import { Attachment, type Status } from "../wire/attachment";
import type { Emulator } from "./emulator";
import { withControl } from "./keys";

// A hidden page's timers crawl, and a writer that reads slowly slows the program.
const hiddenGrace = 5000;

interface Wiring {
  element: HTMLElement;
  emulator: Emulator;
  session: Pick<Session, "id" | "machine" | "mode">;
  writable: boolean;
  control: Signal<boolean>;
  status: (status: Status) => void;
  /** Shows a line from the machine; an empty one takes it away. */
  notice: (text: string) => void;
}

/** Joins an emulator to a session, until the function that it returns is called. */
export function connect({ element, emulator, session, writable, control, status, notice }: Wiring): () => void {
  const { terminal, fittingSize } = emulator;
  const pty = session.mode === "pty";
  const attachment = new Attachment({
    address: linkAddress(session.machine),
    session: session.id,
    pty,
    writerSize: writable ? fittingSize : undefined,
    output: (_, bytes, done) => terminal.write(bytes, done),
    resized: emulator.resize,
    missed: (bytes) => terminal.write(`\r\n\x1b[0;2m[${count(bytes, "byte")} of output are no longer kept]\x1b[m\r\n`),
    notice: (text) => notice(oneLine(text)),
    status,
  });

  // Of several writers, the one who last typed or resized sets the size.
  const claimSize = () => {
    const size = fittingSize();
    if (size.cols === terminal.cols && size.rows === terminal.rows) return;
    attachment.resize(size);
    emulator.resize(size);
  };
  const observer = new ResizeObserver(() => (writable || !pty ? claimSize() : emulator.resize(terminal)));
  observer.observe(element);

  const send = (bytes: Uint8Array) => attachment.write(bytes) || toast("That was not sent: 8 MiB of input is the most that can wait.", true);
  const encoder = new TextEncoder();
  terminal.onData((typed) => {
    send(encoder.encode(control.value ? withControl(typed) : typed));
    control.value = false;
    notice("");
  });
  terminal.onBinary((report) => send(Uint8Array.from(report, (char) => char.charCodeAt(0))));
  if (writable) terminal.onKey(claimSize);
  terminal.attachCustomKeyEventHandler((event) => !handleShortcut(terminal, event));

  let hiding: ReturnType<typeof setTimeout> | undefined;
  const followVisibility = () => {
    clearTimeout(hiding);
    if (document.hidden) hiding = setTimeout(() => attachment.suspend(), hiddenGrace);
    else attachment.resume();
  };
  document.addEventListener("visibilitychange", followVisibility);

  return () => {
    document.removeEventListener("visibilitychange", followVisibility);
    clearTimeout(hiding);
    observer.disconnect();
    attachment.suspend();
  };
}

/** Reports whether the key is the page's and not the program's. */
function handleShortcut(terminal: Terminal, event: KeyboardEvent): boolean {
  if (!event.ctrlKey || event.altKey || event.type !== "keydown") return false;
  const key = event.key.toLowerCase();
  if (event.shiftKey && key === "v") return true; // the browser pastes
  if (event.shiftKey && key === "c") {
    if (terminal.hasSelection()) void copy(terminal.getSelection());
  } else if (key === "f6") {
    document.querySelector("main")?.focus(); // Tab belongs to the program, so this is the way out
  } else {
    return false;
  }
  event.preventDefault();
  return true;
}
