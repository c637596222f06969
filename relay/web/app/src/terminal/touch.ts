import type { Terminal } from "@xterm/xterm";

/** Lets a finger scroll. xterm.js listens to wheels only. */
export function scrollByTouch(terminal: Terminal) {
  const screen = terminal.element?.querySelector<HTMLElement>(".xterm-screen");
  if (!screen) return;
  let lastY = 0;
  screen.addEventListener("pointerdown", (event) => {
    lastY = event.clientY;
    // The row under the finger is replaced at each scroll, and its events would go with it.
    if (event.pointerType === "touch") screen.setPointerCapture(event.pointerId);
  });
  screen.addEventListener("pointermove", ({ pointerType, clientX, clientY }) => {
    if (pointerType !== "touch") return;
    const rowHeight = screen.clientHeight / terminal.rows;
    const lines = Math.trunc((lastY - clientY) / rowHeight);
    lastY -= lines * rowHeight;
    if (terminal.buffer.active.type === "normal") return terminal.scrollLines(lines);
    // A full-screen program scrolls by itself, when it hears of a wheel.
    const wheel = { bubbles: true, cancelable: true, clientX, clientY, deltaY: Math.sign(lines), deltaMode: WheelEvent.DOM_DELTA_LINE };
    for (let i = 0; i < Math.abs(lines); i++) screen.dispatchEvent(new WheelEvent("wheel", wheel));
  });
}
