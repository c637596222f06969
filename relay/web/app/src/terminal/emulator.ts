import { FitAddon } from "@xterm/addon-fit";
import { Unicode11Addon } from "@xterm/addon-unicode11";
import { WebLinksAddon } from "@xterm/addon-web-links";
import { type ITerminalOptions, type ITheme, Terminal } from "@xterm/xterm";
import { effect } from "@preact/signals";
import { screenReader } from "../state/preferences";
import { dark } from "../state/theme";
import { safeLink } from "../text/visible";
import { type Size, maxTerminalSide } from "../wire/frames";
import { scrollByTouch } from "./touch";

const smallestFont = 9;
const colors = ["black", "red", "green", "yellow", "blue", "magenta", "cyan", "white"];

function palette(normal: string, bright: string): ITheme {
  const named = (names: string[], values: string) => names.map((name, i) => [name, `#${values.split(" ")[i]}`]);
  const brightNames = colors.map((name) => `bright${name.charAt(0).toUpperCase()}${name.slice(1)}`);
  return Object.fromEntries([...named(colors, normal), ...named(brightNames, bright)]) as ITheme;
}

const lightTheme: ITheme = {
  ...palette("24262a c22f2f 1a7a3c 8a6100 1f5fc4 9340b8 0b7380 8b8f96", "62656b d94545 23934a a67600 3576dd a957cf 118a99 b4b7bd"),
  background: "#ffffff",
  foreground: "#1b1c1e",
  cursor: "#0b7361",
  cursorAccent: "#ffffff",
  selectionBackground: "#0b736140",
};

const darkTheme: ITheme = {
  ...palette("33373d f2766e 6fcf8a e6b95c 6fa9f5 c792ea 55c7d4 c9ccd1", "7c828b ff9a93 93e3a9 f5d286 96c2ff dcb0f7 83dee8 f5f6f7"),
  background: "#191b1e",
  foreground: "#e2e4e7",
  cursor: "#4fd1b2",
  cursorAccent: "#191b1e",
  selectionBackground: "#4fd1b240",
};

export interface Emulator {
  terminal: Terminal;
  /** The size that would fill the element. */
  fittingSize(): Size;
  /** Resizes once the output written so far has been drawn at the old size. */
  resize(size: Size): void;
  dispose(): void;
}

/** With `shrinks`, the letters get smaller until the whole screen is in view, for as long as they can be read. */
export function createEmulator(element: HTMLElement, { shrinks, ...options }: ITerminalOptions & { shrinks?: boolean }): Emulator {
  const fontSize = innerWidth < 768 ? 12 : 14;
  const terminal = new Terminal({
    allowProposedApi: true, // for the table of character widths
    fontFamily: getComputedStyle(element).getPropertyValue("--mono"),
    fontSize,
    lineHeight: 1.1,
    scrollback: 10_000,
    minimumContrastRatio: 3,
    macOptionClickForcesSelection: true,
    linkHandler: { activate: (_, address) => confirm(`Open ${safeLink(address) ?? "this link"}?`) && openLink(address) },
    ...options,
  });
  const fit = new FitAddon();
  terminal.loadAddon(fit);
  terminal.loadAddon(new Unicode11Addon());
  terminal.loadAddon(new WebLinksAddon((_, address) => openLink(address)));
  terminal.unicode.activeVersion = "11";
  const stopFollowing = effect(() => {
    terminal.options.theme = dark.value ? darkTheme : lightTheme;
    terminal.options.screenReaderMode = screenReader.value;
  });
  withStyleNonce(() => terminal.open(element));
  scrollByTouch(terminal);

  const fittingSize = () => {
    const { cols = 80, rows = 24 } = fit.proposeDimensions() ?? {};
    return { cols: Math.min(cols || 80, maxTerminalSide), rows: Math.min(rows || 24, maxTerminalSide) };
  };
  const shrinkToFit = () => {
    for (let size = fontSize; size >= smallestFont; size--) {
      terminal.options.fontSize = size;
      const { cols, rows } = fittingSize();
      if (cols >= terminal.cols && rows >= terminal.rows) return;
    }
  };
  let disposed = false;
  return {
    terminal,
    fittingSize,
    resize: ({ cols, rows }) =>
      terminal.write("", () => {
        if (disposed) return;
        terminal.resize(cols, rows);
        if (shrinks) shrinkToFit();
        element.classList.toggle("tall", rows > fittingSize().rows);
      }),
    dispose() {
      disposed = true;
      stopFollowing();
      terminal.dispose();
    },
  };
}

function openLink(address: string) {
  const href = safeLink(address);
  if (href) open(href, "_blank", "noopener,noreferrer");
}

// xterm.js makes its style elements while it opens, and has no option for the
// nonce that the page's security policy demands of them.
function withStyleNonce(work: () => void) {
  const nonce = document.querySelector<HTMLElement>("meta[name=style-nonce]")?.nonce;
  const create = document.createElement.bind(document);
  document.createElement = (tag: string) => Object.assign(create(tag), tag === "style" && { nonce });
  try {
    work();
  } finally {
    Reflect.deleteProperty(document, "createElement");
  }
}

/** The scrollback and the screen as text, with wrapped lines joined. */
export function textOf(terminal: Terminal): string {
  const buffer = terminal.buffer.active;
  let text = "";
  for (let y = 0; y < buffer.length; y++) {
    const goesOn = buffer.getLine(y + 1)?.isWrapped;
    text += (buffer.getLine(y)?.translateToString(!goesOn) ?? "") + (goesOn ? "" : "\n");
  }
  return text.trimEnd();
}
