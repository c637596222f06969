// The machine is played by hand here, on a fake clock, to break the link at
// exact points. The browser tests meet the real one.
import assert from "node:assert/strict";
import { type TestContext, test } from "node:test";
import { Attachment, type Status } from "../../src/wire/attachment";
import { type Data, type Frame, type Open, Stream, Type, decodeFrame, encodeFrame } from "../../src/wire/frames";

class FakeSocket {
  static readonly OPEN = 1;
  static latest: FakeSocket;
  readonly readyState = 1;
  readonly sent: Frame[] = [];
  onopen?: () => void;
  onclose?: () => void;
  onmessage?: (event: { data: Uint8Array }) => void;

  constructor() {
    FakeSocket.latest = this;
  }

  send(bytes: Uint8Array) {
    this.sent.push(decodeFrame(bytes)[1]);
  }

  close() {}

  deliver(frame: Frame) {
    this.onmessage?.({ data: encodeFrame(1, frame) });
  }

  /** Connects, and gives the attachment that was asked for. */
  accept(input = 0, window = 1024): Open["attach"] {
    this.onopen?.();
    this.deliver({ type: Type.opened, body: { window, input, write: true } });
    return this.sent.find((frame) => frame.type === Type.open)?.body.attach;
  }

  input(): string[] {
    return this.sent.flatMap(({ type, body }) => (type === Type.data ? `${body[1]}:${Buffer.from(body[3])}` : []));
  }
}

Object.assign(globalThis, { WebSocket: FakeSocket });

function attach(t: TestContext) {
  t.mock.timers.enable({ apis: ["setTimeout", "setInterval"] });
  const statuses: Status["is"][] = [];
  const unshown: (() => void)[] = [];
  const attachment = new Attachment({
    address: "unused",
    session: "session1",
    pty: true,
    writerSize: () => ({ cols: 80, rows: 24 }),
    output: (_stream, _bytes, done) => unshown.push(done),
    status: ({ is }) => statuses.push(is),
  });
  const cut = () => {
    FakeSocket.latest.onclose?.();
    t.mock.timers.tick(1000);
    return FakeSocket.latest;
  };
  return { attachment, socket: FakeSocket.latest, statuses, unshown, cut };
}

const data = (stream: number, offset: number, bytes: string): Frame => ({ type: Type.data, body: [stream, offset, true, Buffer.from(bytes)] satisfies Data });

test("after a break, input goes on from what the command has got", (t) => {
  const { attachment, socket, cut } = attach(t);
  const first = socket.accept();
  attachment.write(Buffer.from("abcd"));
  const next = cut();
  attachment.write(Buffer.from("ef"));
  const second = next.accept(3);
  assert.deepEqual([socket.input(), next.input()], [["0:abcd"], ["3:def"]]);
  assert.deepEqual([second?.writer, second?.attempt], [first?.writer, 2]);
});

test("input keeps within the machine's window, and its queue is bounded", (t) => {
  const { attachment, socket } = attach(t);
  socket.accept(0, 4);
  attachment.write(Buffer.from("abcdefg"));
  assert.deepEqual(socket.input(), ["0:abcd"]);
  socket.deliver({ type: Type.ack, body: [2, 2] });
  assert.deepEqual(socket.input(), ["0:abcd", "4:ef"]);
  assert.equal(attachment.write(new Uint8Array(8 << 20)), false);
});

test("output resumes at its offset, but never in the middle of a drawing", (t) => {
  const { socket, cut } = attach(t);
  socket.accept();
  socket.deliver(data(Stream.screen, 100, "whole"));
  socket.deliver({ type: Type.end, body: { stream: Stream.screen, offset: 100 } });
  socket.deliver(data(Stream.stdout, 100, "more"));
  const next = cut();
  assert.equal(next.accept()?.offset, 104);
  next.deliver(data(Stream.screen, 900, "half"));
  assert.equal(cut().accept()?.from, "now");
});

test("credit is given only for what has been shown", (t) => {
  const { socket, unshown } = attach(t);
  socket.accept();
  socket.deliver(data(Stream.stdout, 10, "abc"));
  const acks = () => socket.sent.flatMap(({ type, body }) => (type === Type.ack ? [body] : []));
  assert.deepEqual(acks(), []);
  unshown[0]?.();
  assert.deepEqual(acks(), [[3, 13]]);
});

test("a silent link is given up within 30 seconds", (t) => {
  const { socket, statuses } = attach(t);
  socket.accept();
  for (let second = 0; second < 30; second++) t.mock.timers.tick(1000);
  assert.deepEqual(statuses, ["connecting", "live", "retrying"]);
  assert.notEqual(FakeSocket.latest, socket);
});

test("a refusal, a flood and a malformed frame are final", async (t) => {
  const endings: Record<string, (socket: FakeSocket) => void> = {
    refusal: (socket) => socket.deliver({ type: Type.close, body: { error: { code: "forbidden", message: "no" } } }),
    flood: (socket) => [0, 1].forEach((i) => socket.deliver(data(Stream.stdout, i * 600_000, "x".repeat(600_000)))),
    "huge array": (socket) => socket.onmessage?.({ data: Uint8Array.of(0x93, 1, 1, 0xdd, 0xff, 0xff, 0xff, 0xff) }),
  };
  for (const [name, end] of Object.entries(endings)) {
    await t.test(name, (each) => {
      const { socket, statuses, cut } = attach(each);
      socket.accept();
      end(socket);
      assert.equal(statuses.at(-1), "failed");
      assert.equal(cut(), socket);
      each.mock.timers.reset();
    });
  }
});
