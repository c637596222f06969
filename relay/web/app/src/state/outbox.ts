// Prompts wait here, through reloads, until the agent has echoed them. The
// relay delivers each id once, so sending one again is always safe.
import { effect, signal, untracked } from "@preact/signals";
import { ApiError } from "../api/error";
import { path, post } from "../api/http";
import { newId } from "../api/id";
import { Retry } from "../api/retry";
import type { Image } from "../api/types";
import { credential, me } from "./account";
import { keysUnder, load, save } from "./storage";
import { toast } from "./toasts";

export interface Pending {
  id: string;
  user: string;
  session: string;
  text: string;
  images: Image[];
  typedAt: number;
  /** "stored" means that the relay has it and passes it on when it can. */
  state: "unsent" | "stored" | "refused";
  refusal?: string;
}

const maxBody = 4 << 20;
const keepFor = 7 * 24 * 3600 * 1000;

export const outbox = signal<Pending[]>([]);

const retry = new Retry();
let flushing = false;

// A key each, so that two tabs never overwrite one another's prompts.
const keyOf = (id: string) => `prompt:${id}`;

export function enqueue(session: string, text: string, images: Image[]) {
  const prompt: Pending = { id: newId(), user: me.value?.user ?? "", session, text, images, typedAt: Date.now(), state: "unsent" };
  if (new Blob([JSON.stringify(prompt)]).size > maxBody) throw new Error("A prompt and its pictures may be 4 MiB at most.");
  if (!save(keyOf(prompt.id), prompt)) toast("This browser cannot store the prompt. Keep the page open until it is sent.", true);
  outbox.value = [...outbox.value, prompt];
  void flush();
}

export function forget(id: string) {
  if (!outbox.value.some((prompt) => prompt.id === id)) return;
  save(keyOf(id), undefined);
  outbox.value = outbox.value.filter((prompt) => prompt.id !== id);
}

function update(prompt: Pending) {
  if (!outbox.value.some(({ id }) => id === prompt.id)) return; // its echo came first
  save(keyOf(prompt.id), prompt);
  outbox.value = outbox.value.map((other) => (other.id === prompt.id ? prompt : other));
}

async function flush() {
  if (flushing) return;
  flushing = true;
  try {
    for (let next; (next = outbox.value.find(({ state }) => state === "unsent")); ) await send(next);
    retry.succeeded();
  } catch {
    retry.later(() => void flush());
  } finally {
    flushing = false;
  }
}

async function send(prompt: Pending) {
  const { id, session, text, images } = prompt;
  try {
    await post(path`sessions/${session}/prompt`, { id, text, images });
    update({ ...prompt, images: [], state: "stored" });
  } catch (error) {
    if (!(error instanceof ApiError) || error.temporary || error.code === "unauthorized") throw error;
    update({ ...prompt, state: "refused", refusal: error.message });
  }
}

function restore(user?: string): Pending[] {
  const kept = keysUnder(keyOf("")).flatMap((key) => load<Pending>(key) ?? []);
  const stale = (prompt: Pending) => Date.now() - prompt.typedAt > keepFor;
  for (const { id } of kept.filter(stale)) save(keyOf(id), undefined);
  return kept.filter((prompt) => prompt.user === user && !stale(prompt)).toSorted((a, b) => a.typedAt - b.typedAt);
}

effect(() => {
  outbox.value = credential.value ? restore(me.peek()?.user) : [];
  void untracked(flush);
});
