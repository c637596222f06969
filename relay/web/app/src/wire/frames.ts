// The frames of docs/protocol.md that a client uses. Each is the msgpack array
// [type, channel, body].
import { Decoder, Encoder } from "@msgpack/msgpack";
import type { WireError } from "../api/error";

export const subprotocol = "farhand.v1";
export const maxTerminalSide = 1000;
const maxFrame = 1 << 20;
const maxItems = 1 << 16;

export const Type = {
  data: 1,
  ack: 2,
  hello: 3,
  ping: 4,
  pong: 5,
  open: 8,
  opened: 9,
  close: 10,
  end: 11,
  resize: 12,
  gap: 14,
  notice: 15,
  state: 16,
  exit: 17,
} as const;

export const Stream = { stdin: 0, stdout: 1, stderr: 2, screen: 3 } as const;

export interface Size {
  cols: number;
  rows: number;
}

export interface Start {
  command?: string[];
  name?: string;
  project?: string;
  grants?: string[];
  terminal?: { term: string; size: Size };
}

export interface Open {
  kind: "attach" | "query";
  session: string;
  window: number;
  start?: Start;
  attach?: { from: "offset" | "now"; offset?: number; display?: boolean; foreground?: boolean; writer?: string; attempt?: number; size?: Size };
  query?: { op: "start" | "kill" | "remove" | "export" };
}

export interface Opened {
  session?: { size?: Size };
  window: number;
  offset?: number;
  input?: number;
  write?: boolean;
}

export type Data = [stream: number, offset: number, wantsAck: boolean, bytes: Uint8Array];

interface Bodies {
  data: Data;
  ack: [bytes: number, offset: number];
  hello: { version: string };
  ping: object;
  pong: object;
  open: Open;
  opened: Opened;
  close: { error?: WireError };
  end: { stream: number; offset: number };
  resize: Size;
  gap: { offset: number; missed: number };
  notice: { text: string };
  state: object;
  exit: { code: number };
}

export type Frame = { [Name in keyof Bodies]: { type: (typeof Type)[Name]; body: Bodies[Name] } }[keyof Bodies];

const encoder = new Encoder({ ignoreUndefined: true });
const decoder = new Decoder({ maxStrLength: maxFrame, maxBinLength: maxFrame, maxArrayLength: maxItems, maxMapLength: maxItems });

export function encodeFrame(channel: number, { type, body }: Frame): Uint8Array<ArrayBuffer> {
  return encoder.encode([type, channel, body]);
}

/** Throws on anything but one frame. A type that this release lacks is returned too; skip it. */
export function decodeFrame(bytes: Uint8Array): [channel: number, frame: Frame] {
  if (bytes.length > maxFrame) throw new Error(`a frame of ${bytes.length} bytes passes the limit of 1 MiB`);
  const parts = decoder.decode(bytes);
  if (!Array.isArray(parts) || parts.length !== 3) throw new Error("a frame has three parts");
  const [type, channel, body] = parts as [number, number, Data];
  if (type === Type.data && !(Number.isSafeInteger(body[1]) && body[3] instanceof Uint8Array)) throw new Error("malformed data");
  return [channel, { type, body } as Frame];
}

export function validSize({ cols, rows }: Size): boolean {
  return [cols, rows].every((side) => Number.isInteger(side) && side >= 1 && side <= maxTerminalSide);
}
