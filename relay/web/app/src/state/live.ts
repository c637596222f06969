// What the relay knows, kept current by its stream of events.
import { type Signal, batch, effect, signal } from "@preact/signals";
import { hasCode } from "../api/error";
import { endpoint, list } from "../api/http";
import { Retry } from "../api/retry";
import type { Approval, Machine, Proposal, RelayEvent, Session } from "../api/types";
import { canOperate, credential, isAdmin, refreshAccount } from "./account";

type Table<T> = Signal<ReadonlyMap<string, T>>;

export const machines: Table<Machine> = signal(new Map());
/** Every session that has not ended, and those that ended while the page was open. */
export const sessions: Table<Session> = signal(new Map());
/** Likewise the pending approvals, and those that were settled meanwhile. */
export const approvals: Table<Approval> = signal(new Map());
export const proposals = signal<Proposal[]>([]);

export const connection = signal<"connecting" | "live" | "offline">("connecting");
/** Counts the times that the lists were fetched afresh. Zero means that they are not there yet. */
export const syncs = signal(0);

// The relay sends something every 15 seconds.
const silenceLimit = 35_000;
const maxRemembered = 2000;

export function ended(session: Session): boolean {
  return session.state === "exited" || session.state === "lost";
}

function put<T>(table: Table<T>, key: string, value: T | undefined, forgettable: (value: T) => boolean = () => false) {
  const next = new Map(table.value);
  if (value) next.set(key, value);
  else next.delete(key);
  for (const [old, entry] of next) {
    if (next.size <= maxRemembered) break;
    if (forgettable(entry)) next.delete(old);
  }
  table.value = next;
}

/** Takes a session from an answer, which an event may have overtaken. */
export function noteSession(session: Session) {
  if (!sessions.value.has(session.id)) put(sessions, session.id, session, ended);
}

export function noteApproval(approval: Approval) {
  put(approvals, approval.id, approval, ({ state }) => state !== "pending");
}

function apply({ type, id = "", machine, session, approval }: RelayEvent) {
  if (type === "machine") put(machines, id, machine);
  if (type === "session" || type === "session_removed") put(sessions, id, session, ended);
  if (approval) noteApproval(approval);
}

// A list that this user is refused must not keep the others from showing.
function listOrNothing<T>(route: string): Promise<T[]> {
  return list<T>(route).catch((error: unknown) => (hasCode(error, "forbidden") || hasCode(error, "not_found") ? [] : Promise.reject(error)));
}

class Follower {
  private readonly retry = new Retry();
  private source?: EventSource;
  private watchdog?: ReturnType<typeof setTimeout>;
  /** Events that came while the lists were on their way, and may be newer than those. */
  private held?: RelayEvent[];
  private proposalFetches = 0;

  connect() {
    this.source = new EventSource(endpoint("events"));
    this.source.addEventListener("message", ({ data }) => this.receive(JSON.parse(data as string) as RelayEvent));
    this.source.addEventListener("ping", () => this.heard());
    this.source.addEventListener("error", this.lost);
    addEventListener("offline", this.lost);
    this.heard();
  }

  stop() {
    this.retry.cancel();
    this.source?.close();
    this.source = this.held = undefined;
    clearTimeout(this.watchdog);
    removeEventListener("offline", this.lost);
  }

  private heard() {
    clearTimeout(this.watchdog);
    this.watchdog = setTimeout(this.lost, silenceLimit);
  }

  private readonly lost = () => {
    if (!this.source) return;
    this.stop();
    connection.value = "offline";
    this.retry.later(() => this.connect());
    void refreshAccount(); // an EventSource does not tell a refusal from a break
  };

  private receive(event: RelayEvent) {
    this.heard();
    if (event.type === "sync") this.sync().catch(this.lost);
    else if (event.type === "proposal") this.fetchProposals().catch(this.lost);
    else if (this.held) this.held.push(event);
    else apply(event);
  }

  private async fetchProposals() {
    const turn = ++this.proposalFetches;
    const fetched = isAdmin.value ? await listOrNothing<Proposal>("proposals") : [];
    if (turn === this.proposalFetches && this.source) proposals.value = fetched;
  }

  private async sync() {
    const held: RelayEvent[] = (this.held = []);
    const [allMachines, allSessions, allApprovals] = await Promise.all([
      canOperate.value ? listOrNothing<Machine>("machines") : [],
      list<Session>("sessions"),
      list<Approval>("approvals"),
      this.fetchProposals(),
    ]);
    if (this.held !== held) return;
    this.held = undefined;
    this.retry.succeeded();
    batch(() => {
      machines.value = new Map(allMachines.map((machine) => [machine.name, machine]));
      sessions.value = new Map(allSessions.map((session) => [session.id, session]));
      approvals.value = new Map(allApprovals.map((approval) => [approval.id, approval]));
      held.forEach(apply);
      connection.value = "live";
      syncs.value++;
    });
  }
}

effect(() => {
  if (!credential.value) return;
  const follower = new Follower();
  follower.connect();
  return () => {
    follower.stop();
    for (const table of [machines, sessions, approvals]) table.value = new Map<string, never>();
    proposals.value = [];
    connection.value = "connecting";
    syncs.value = 0;
  };
});
