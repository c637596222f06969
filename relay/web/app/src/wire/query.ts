import { ApiError } from "../api/error";
import { Channel } from "./channel";
import { type Open, type Start, Type } from "./frames";

type Op = NonNullable<Open["query"]>["op"];

/** Asks one thing of a session and gives its output, which may be `limit` bytes at most. */
export function query(address: string, session: string, op: Op, { start, limit = 0 }: { start?: Start; limit?: number } = {}) {
  return new Promise<Blob>((resolve, reject) => {
    const pieces: BlobPart[] = [];
    let size = 0;
    const channel = new Channel(
      address,
      { kind: "query", session, window: 4 << 20, start, query: { op } },
      {
        frame({ type, body }) {
          if (type !== Type.data) return;
          pieces.push(body[3].slice());
          channel.consumed(body, (size += body[3].length));
          if (size <= limit) return;
          channel.close();
          reject(new ApiError({ code: "limit", message: `it is larger than the ${limit >> 20} MiB that the console loads` }));
        },
        closed: (error) => (error ? reject(error) : resolve(new Blob(pieces))),
      },
    );
  });
}
