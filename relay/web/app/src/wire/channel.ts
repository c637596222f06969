import { ApiError, unreachable } from "../api/error";
import { type Data, type Frame, type Open, Type, decodeFrame, encodeFrame, subprotocol } from "./frames";

// As on every link: three silent beats, so a dead peer is noticed within 28 s.
const beat = 7000;
const silentBeats = 3;
const link = 0;
const only = 1;

export interface Listener {
  frame(frame: Frame): void;
  /** The last call. Without an error the other end closed on purpose. */
  closed(error?: ApiError): void;
}

/** A WebSocket to one machine that carries one channel. */
export class Channel {
  private readonly socket: WebSocket;
  private readonly heartbeat = setInterval(() => this.beat(), beat);
  private silence = 0;
  private received = 0;
  private consumedBytes = 0;

  constructor(
    address: string,
    private readonly open: Open,
    private readonly listener: Listener,
  ) {
    this.socket = new WebSocket(address, subprotocol);
    this.socket.binaryType = "arraybuffer";
    this.socket.onopen = () => {
      this.send({ type: Type.hello, body: { version: "console" } }, link);
      this.send({ type: Type.open, body: open });
    };
    this.socket.onmessage = (event) => this.receive(new Uint8Array(event.data as ArrayBuffer));
    this.socket.onclose = () => this.end(unreachable());
  }

  send(frame: Frame, channel = only) {
    if (this.socket.readyState === WebSocket.OPEN) this.socket.send(encodeFrame(channel, frame));
  }

  /** Gives credit for data, whose reader would now resume at offset. */
  consumed([, , wantsAck, bytes]: Data, offset: number) {
    this.consumedBytes += bytes.length;
    if (wantsAck) this.send({ type: Type.ack, body: [this.consumedBytes, offset] });
  }

  /** Leaves on purpose. The listener hears no more. */
  close() {
    this.send({ type: Type.close, body: {} });
    clearInterval(this.heartbeat);
    this.socket.onopen = this.socket.onmessage = this.socket.onclose = null;
    this.socket.close();
  }

  private end(error?: ApiError) {
    this.close();
    this.listener.closed(error);
  }

  private beat() {
    if (this.silence++ >= silentBeats) this.end(unreachable());
    else if (this.silence > 1) this.send({ type: Type.ping, body: {} }, link);
  }

  private receive(bytes: Uint8Array) {
    this.silence = 0;
    try {
      const [channel, frame] = decodeFrame(bytes);
      if (frame.type === Type.data && (this.received += frame.body[3].length) - this.consumedBytes > this.open.window) {
        throw new Error("more was sent than the window allows");
      }
      if (frame.type === Type.ping) this.send({ type: Type.pong, body: {} }, link);
      else if (frame.type === Type.close && frame.body.error) this.end(new ApiError(frame.body.error));
      else if (frame.type === Type.close) this.end(channel === link ? unreachable() : undefined);
      else if (channel === only) this.listener.frame(frame);
    } catch (error) {
      this.end(new ApiError({ code: "invalid", message: `the machine broke the protocol: ${(error as Error).message}` }));
    }
  }
}
