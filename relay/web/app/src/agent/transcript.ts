// Turns the JSON lines of an agent session (protocol/agent) into what the page
// shows. The lines come from a machine, so no field is trusted to have its type.
import type { Ask, Outcome, Question } from "../api/types";

export type Item = { key: number } & (
  | { is: "prompt"; text: string; by: string; images: number }
  | { is: "text"; text: string }
  | { is: "tool"; tool: string; input: unknown; summary: string; diff: string; result?: { ok: boolean; output: string } }
  | { is: "approval"; request: string; ask: Ask; outcome: Outcome }
  | { is: "result"; ok: boolean; interrupted: boolean; summary: string; tokens: number; cost?: number }
  | { is: "notice"; failure: boolean; text: string; grants: string[] }
  | { is: "divider"; text: string }
);

type Of<Kind> = Extract<Item, { is: Kind }>;
type Fresh = Item extends infer Each ? (Each extends Item ? Omit<Each, "key"> : never) : never;
type Fields = Record<string, unknown>;

const maxLine = 64 << 20;
const maxItems = 5000;
/** In characters of JSON, over all items. */
const maxWeight = 96 << 20;

const text = (value: unknown) => (typeof value === "string" ? value : "");
const number = (value: unknown) => (typeof value === "number" ? value : 0);
const fields = (value: unknown) => (typeof value === "object" && value ? (value as Fields) : {});
const items = (value: unknown) => (Array.isArray(value) ? (value as unknown[]) : []);

export class Transcript {
  /** Oldest first. An item that changes is replaced, so that others need no redrawing. */
  items: Item[] = [];
  state = "idle";
  mode = "default";
  model = "";
  cost?: number;
  tokens = 0;
  /** Whether older items were dropped to bound the page's memory. */
  shortened = false;

  private readonly decoder = new TextDecoder();
  private partial = "";
  private skipping = false;
  private nextKey = 0;
  private weights: number[] = [];
  private weight = 0;
  private lineLength = 0;
  private streaming?: number;
  private inHistory = false;
  private readonly calls = new Map<string, number>();
  private readonly requests = new Map<string, number>();

  /** `echoed` hears the id of each prompt that the agent has taken. */
  constructor(private readonly echoed: (id: string) => void = () => {}) {}

  feed(bytes: Uint8Array) {
    const lines = this.decoder.decode(bytes, { stream: true }).split("\n");
    const rest = lines.pop() ?? "";
    for (const line of lines) {
      if (!this.skipping) this.line(this.partial + line);
      this.partial = "";
      this.skipping = false;
    }
    if (!this.skipping) this.partial += rest;
    if (this.partial.length <= maxLine) return;
    this.missed();
    this.skipping = true;
  }

  /** Output is gone from the machine's log; what follows may begin in the middle of a line. */
  missed() {
    this.partial = "";
    this.streaming = undefined;
    if (this.items.at(-1)?.is !== "divider") this.add({ is: "divider", text: "Some output is no longer kept" });
  }

  /** The session has ended, so nothing is under way any more. */
  end() {
    this.state = "idle";
    this.withdrawAllBut([]);
  }

  private line(line: string) {
    let event: unknown;
    try {
      event = JSON.parse(line);
    } catch {
      return;
    }
    this.lineLength = line.length;
    this.apply(fields(event));
    this.trim();
  }

  private apply(event: Fields) {
    if (this.inHistory && event.type !== "history") this.add({ is: "divider", text: "Resumed" });
    this.inHistory = event.type === "history";
    switch (event.type) {
      case "conversation":
        this.model = text(event.model) || this.model;
        return;
      case "history":
        return void this.add(event.role === "user" ? { is: "prompt", text: text(event.text), by: "", images: 0 } : { is: "text", text: text(event.text) });
      case "prompt":
        this.add({ is: "prompt", text: text(event.text), by: text(event.by), images: number(event.image_count) });
        return this.echoed(text(event.id));
      case "text_delta":
      case "text":
        return this.speak(text(event.text), event.type === "text");
      case "tool_call":
        this.streaming = undefined;
        return void this.calls.set(text(event.call_id), this.add({ is: "tool", tool: text(event.tool), input: event.input, summary: text(event.summary), diff: text(event.diff) }));
      case "tool_result":
        this.change<"tool">(this.calls.get(text(event.call_id)), () => ({ result: { ok: event.ok === true, output: text(event.output) } }));
        return void this.calls.delete(text(event.call_id));
      case "approval_requested":
        return this.request(text(event.request_id), askOf(event));
      case "approval_resolved":
        return this.settle(text(event.request_id), outcomeOf(event));
      case "result":
        return this.finishTurn(event);
      case "state":
        this.state = text(event.state);
        this.mode = text(event.mode) || this.mode;
        return this.withdrawAllBut(items(event.pending));
      case "notice":
      case "error":
        // Whoever answered late is told by the relay.
        if (event.code === "already_settled") return;
        return void this.add({ is: "notice", failure: event.type === "error", text: text(event.message), grants: items(event.grants).map(text) });
    }
  }

  private speak(said: string, whole: boolean) {
    if (!this.change<"text">(this.streaming, (old) => ({ text: whole ? said : old.text + said }))) {
      this.streaming = this.add({ is: "text", text: said });
    }
    if (whole) this.streaming = undefined;
  }

  private request(request: string, ask: Ask) {
    // A sync repeats the open requests.
    if (!this.requests.has(request)) this.requests.set(request, this.add({ is: "approval", request, ask, outcome: { state: "pending" } }));
  }

  private settle(request: string, outcome: Outcome) {
    this.change<"approval">(this.requests.get(request), () => ({ outcome }));
    // A state event may come just before the resolution that explains it.
    if (outcome.state !== "withdrawn") this.requests.delete(request);
  }

  private withdrawAllBut(open: unknown[]) {
    for (const request of this.requests.keys()) {
      if (!open.includes(request)) this.settle(request, { state: "withdrawn" });
    }
  }

  private finishTurn(event: Fields) {
    const usage = fields(event.usage);
    const tokens = number(usage.input_tokens) + number(usage.output_tokens);
    const cost = typeof event.cost_usd === "number" ? event.cost_usd : undefined;
    this.tokens += tokens;
    if (cost !== undefined) this.cost = (this.cost ?? 0) + cost;
    this.streaming = undefined;
    for (const key of this.calls.values()) this.change<"tool">(key, () => ({ result: { ok: false, output: "" } }));
    this.calls.clear();
    this.add({ is: "result", ok: event.ok === true, interrupted: event.interrupted === true, summary: text(event.summary), tokens, cost });
  }

  // Keys count up and items leave only at the front, so a key gives its index.
  private indexOf(key: number): number {
    return key - (this.nextKey - this.items.length);
  }

  private at(key: number): Item | undefined {
    return this.items[this.indexOf(key)];
  }

  private add(item: Fresh): number {
    this.items.push({ ...item, key: this.nextKey });
    this.weights.push(this.lineLength);
    this.weight += this.lineLength;
    return this.nextKey++;
  }

  private change<Kind>(key: number | undefined, changes: (old: Of<Kind>) => Partial<Of<Kind>>): boolean {
    const old = key === undefined ? undefined : (this.at(key) as Of<Kind> | undefined);
    if (!old) return false;
    const index = this.indexOf(old.key);
    this.items[index] = { ...old, ...changes(old) };
    this.weights[index] = (this.weights[index] ?? 0) + this.lineLength;
    this.weight += this.lineLength;
    return true;
  }

  private trim() {
    while (this.items.length > maxItems || (this.weight > maxWeight && this.items.length > 0)) {
      this.items.shift();
      this.weight -= this.weights.shift() ?? 0;
      this.shortened = true;
    }
    for (const open of [this.calls, this.requests]) {
      for (const [id, key] of open) {
        if (this.at(key)) break;
        open.delete(id);
      }
    }
  }
}

function askOf(event: Fields): Ask {
  const questions = items(event.questions)
    .map(fields)
    .map(
      (question): Question => ({
        question: text(question.question),
        multi_select: question.multi_select === true,
        options: items(question.options).map((option) => ({ label: text(fields(option).label), description: text(fields(option).description) })),
      }),
    );
  const [tool = "", summary = "", diff, plan, always, expires_at] = ["tool", "summary", "diff", "plan", "always", "expires_at"].map((name) => text(event[name]));
  return { tool, summary, diff, plan, always, expires_at, questions, input: event.input };
}

function outcomeOf(event: Fields): Outcome {
  const denied = event.cause === "timeout" ? "expired" : event.cause === "withdrawn" ? "withdrawn" : "denied";
  return { state: text(event.decision).startsWith("allow") ? "allowed" : denied, decided_by: text(event.by), reason: text(event.reason) };
}
