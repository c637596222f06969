import assert from "node:assert/strict";
import { test } from "node:test";
import { Transcript } from "../../src/agent/transcript";

const lines = (...events: unknown[]) => Buffer.from(events.map((event) => `${JSON.stringify(event)}\n`).join(""));

function read(...events: unknown[]): Transcript {
  const transcript = new Transcript();
  transcript.feed(lines(...events));
  return transcript;
}

const outcomes = ({ items }: Transcript) => items.flatMap((item) => (item.is === "approval" ? item.outcome.state : []));
const request = (id: string) => ({ type: "approval_requested", request_id: id });

test("events may be cut anywhere, and a text replaces its deltas", () => {
  const echoed: string[] = [];
  const transcript = new Transcript((id) => echoed.push(id));
  const events = lines({ type: "text_delta", text: "日" }, { type: "prompt", id: "p", text: "next" }, { type: "text_delta", text: "本" }, { type: "text", text: "日本" }, { type: "text", text: "語" });
  for (const byte of events) transcript.feed(Uint8Array.of(byte));
  assert.deepEqual(transcript.items.map((item) => "text" in item && item.text), ["日本", "next", "語"]);
  assert.deepEqual(echoed, ["p"]);
});

test("a request shows once, however often a sync repeats it, and ends with its cause", () => {
  const transcript = read(
    ...["a", "a", "b", "c", "d"].map(request),
    { type: "approval_resolved", request_id: "a", decision: "allow_always", cause: "person" },
    { type: "state", state: "waiting", pending: ["d"] },
    { type: "approval_resolved", request_id: "b", decision: "deny", cause: "timeout" },
  );
  assert.deepEqual(outcomes(transcript), ["allowed", "expired", "withdrawn", "pending"]);
  transcript.end();
  assert.equal(outcomes(transcript).at(-1), "withdrawn");
});

test("cost and tokens add up over turns", () => {
  const result = { type: "result", ok: true, cost_usd: 0.25, usage: { input_tokens: 10, output_tokens: 5 } };
  const { cost, tokens } = read(result, result);
  assert.deepEqual({ cost, tokens }, { cost: 0.5, tokens: 30 });
});

test("fields of the wrong type become empty, and other lines are skipped", () => {
  const transcript = read(null, 7, { type: "future" }, { type: "text", text: { length: 1 } }, { ...request("a"), summary: [], questions: [null, { options: [3] }] });
  assert.deepEqual(transcript.items[0], { is: "text", text: "", key: 0 });
  assert.ok(transcript.items[1]?.is === "approval");
  assert.equal(transcript.items[1].ask.summary, "");
  assert.deepEqual(transcript.items[1].ask.questions?.[1]?.options, [{ label: "", description: "" }]);
});

test("an endless session keeps its newest items", () => {
  const transcript = read({ type: "tool_call", call_id: "old" }, ...Array.from({ length: 6000 }, (_, i) => ({ type: "text", text: `${i}` })), { type: "tool_result", call_id: "old" });
  assert.equal(transcript.items.length, 5000);
  assert.ok(transcript.shortened);
  assert.deepEqual(transcript.items.at(-1), { is: "text", text: "5999", key: 6000 });
});
