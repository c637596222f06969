import { type Size, validSize } from "../wire/frames";

export interface Step {
  /** Seconds from the start, with long pauses shortened. */
  at: number;
  change: string | Size;
}

export interface Cast {
  size: Size;
  steps: Step[];
  duration: number;
}

const longestPause = 2;

/** Reads an asciicast v2 recording, and skips what it does not understand. */
export function parseCast(text: string): Cast {
  const [header, ...events] = text.split("\n").map(parseLine);
  const { width = 0, height = 0 } = (header ?? {}) as Record<string, number>;
  const size = { cols: width, rows: height };
  const steps: Step[] = [];
  let at = 0;
  let recordedAt = 0;
  for (const event of events) {
    const [time, kind, data] = Array.isArray(event) ? (event as unknown[]) : [];
    if (typeof time !== "number" || typeof data !== "string") continue;
    const change = kind === "o" ? data : kind === "r" && parseSize(data);
    if (!change) continue;
    at += Math.min(Math.max(time - recordedAt, 0), longestPause);
    recordedAt = time;
    steps.push({ at, change });
  }
  return { size: validSize(size) ? size : { cols: 80, rows: 24 }, steps, duration: at };
}

function parseLine(line: string): unknown {
  try {
    return JSON.parse(line);
  } catch {
    return undefined;
  }
}

function parseSize(text: string): Size | undefined {
  const [cols = 0, rows = 0] = text.split("x").map(Number);
  return validSize({ cols, rows }) ? { cols, rows } : undefined;
}
