import type { ApiError } from "../api/error";
import { newId } from "../api/id";
import { Retry } from "../api/retry";
import { Channel } from "./channel";
import { type Data, type Frame, type Opened, type Size, Stream, Type, validSize } from "./frames";

const outputWindow = 1 << 20;
const inputPiece = 16 << 10;
// Keystrokes are a frame each; this bounds their number while the command reads nothing.
const maxInputFrames = 1024;
const maxInput = 8 << 20;

export type Status = { is: "connecting" | "live" | "ended" } | { is: "retrying" | "failed"; error: ApiError };

export interface Options {
  address: string;
  session: string;
  /** A pty is joined at its screen, and pipes at their first byte. */
  pty: boolean;
  /** Gives the size of a writer's terminal. A viewer has none. */
  writerSize?: () => Size;
  /** Takes output, and calls `done` once it is shown: that is the machine's credit to send more. */
  output(stream: number, bytes: Uint8Array, done: () => void): void;
  status(status: Status): void;
  resized?(size: Size): void;
  missed?(bytes: number): void;
  notice?(text: string): void;
}

/** Follows a session through any number of breaks, with no byte lost or doubled either way. */
export class Attachment {
  private readonly writer = newId();
  private readonly retry = new Retry();
  private channel?: Channel;
  private attempt = 0;
  private finished = false;
  /** Where output goes on. Undefined when the screen has to be drawn afresh. */
  private offset?: number;

  /** The input that the command has not got yet, which begins at inputStart. */
  private input = new Uint8Array();
  private inputStart = 0;
  private inputSent = 0;
  /** Where each frame under way ends. */
  private inputFrames: number[] = [];
  /** Zero while the machine takes no input. */
  private inputWindow = 0;

  constructor(private readonly options: Options) {
    this.offset = options.pty ? undefined : 0;
    options.status({ is: "connecting" });
    this.resume();
  }

  /** Queues input. Returns false, and takes none of it, when too much is waiting already. */
  write(bytes: Uint8Array): boolean {
    if (this.input.length + bytes.length > maxInput) return false;
    const joined = new Uint8Array(this.input.length + bytes.length);
    joined.set(this.input);
    joined.set(bytes, this.input.length);
    this.input = joined;
    this.sendInput();
    return true;
  }

  resize(size: Size) {
    if (this.inputWindow) this.channel?.send({ type: Type.resize, body: size });
  }

  /** Detaches. Only resume connects again. */
  suspend() {
    this.retry.cancel();
    this.channel?.close();
    this.channel = undefined;
    this.inputWindow = 0;
  }

  resume() {
    if (this.channel || this.finished) return;
    this.retry.cancel();
    const { address, session, pty, writerSize } = this.options;
    const size = writerSize?.();
    const attach = {
      from: this.offset === undefined ? ("now" as const) : ("offset" as const),
      offset: this.offset,
      display: pty,
      ...(size && { foreground: true, writer: this.writer, attempt: ++this.attempt, size }),
    };
    const channel: Channel = new Channel(
      address,
      { kind: "attach", session, window: outputWindow, attach },
      { frame: (frame) => this.receive(channel, frame, size), closed: (error) => this.closed(error) },
    );
    this.channel = channel;
  }

  private closed(error?: ApiError) {
    if (!error?.temporary) return this.finish(error ? { is: "failed", error } : { is: "ended" });
    this.suspend();
    this.options.status({ is: "retrying", error });
    this.retry.later(() => this.resume());
  }

  private finish(status: Status) {
    this.suspend();
    this.finished = true;
    this.options.status(status);
  }

  private receive(channel: Channel, { type, body }: Frame, askedSize?: Size) {
    switch (type) {
      case Type.opened:
        return this.opened(body, askedSize);
      case Type.data:
        return this.data(channel, body);
      case Type.end:
        if (body.stream === Stream.screen) this.offset = body.offset;
        return;
      case Type.gap:
        this.offset = body.offset;
        return this.options.missed?.(Number(body.missed));
      case Type.ack:
        return this.inputArrived(body[1]);
      case Type.resize:
        return this.resized(body);
      case Type.notice:
        return this.options.notice?.(String(body.text));
      case Type.exit:
        return this.finish({ is: "ended" });
    }
  }

  private opened({ session, window, input = 0, write }: Opened, askedSize?: Size) {
    this.retry.succeeded();
    this.inputWindow = write ? window : 0;
    this.inputFrames = [];
    this.inputSent = input;
    this.inputArrived(input);
    if (session?.size) this.resized(session.size);
    const size = this.options.writerSize?.();
    if (size && (size.cols !== askedSize?.cols || size.rows !== askedSize.rows)) this.resize(size);
    this.options.status({ is: "live" });
  }

  private resized(size: Size) {
    if (validSize(size)) this.options.resized?.(size);
  }

  private data(channel: Channel, data: Data) {
    const [stream, offset, , bytes] = data;
    const next = stream === Stream.screen ? offset : offset + bytes.length;
    // Half a drawing is no place to resume from.
    this.offset = stream === Stream.screen ? undefined : next;
    this.options.output(stream, bytes, () => channel.consumed(data, next));
  }

  private inputArrived(offset: number) {
    if (offset > this.inputStart) {
      this.input = this.input.subarray(offset - this.inputStart);
      this.inputStart = offset;
    }
    this.inputFrames = this.inputFrames.filter((end) => end > offset);
    // A machine that has forgotten this writer counts from its own number again.
    if (this.inputSent < this.inputStart) this.inputStart = this.inputSent;
    this.sendInput();
  }

  private sendInput() {
    while (this.channel && this.inputFrames.length < maxInputFrames) {
      const underWay = this.inputSent - this.inputStart;
      const piece = this.input.subarray(underWay, Math.min(underWay + inputPiece, this.inputWindow));
      if (piece.length === 0) return;
      this.channel.send({ type: Type.data, body: [Stream.stdin, this.inputSent, true, piece] });
      this.inputSent += piece.length;
      this.inputFrames.push(this.inputSent);
    }
  }
}
