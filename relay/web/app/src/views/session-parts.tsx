// How a session is named and described, wherever it shows.
import { computed } from "@preact/signals";
import { linkAddress } from "../api/http";
import type { Access, Session } from "../api/types";
import { href } from "../router";
import { me } from "../state/account";
import { ended, machines, sessions } from "../state/live";
import { sentence } from "../text/format";
import { quote } from "../text/shell";
import { oneLine } from "../text/visible";
import { Badge, Time, type Tone } from "../ui/controls";
import { Icon, type IconName } from "../ui/icon";
import { Facts, Row } from "../ui/layout";
import type { Status } from "../wire/attachment";
import { query } from "../wire/query";

const accessOrder: Access[] = ["view", "approve", "write", "own"];

export function newestFirst(a: Session, b: Session): number {
  return Date.parse(b.started_at) - Date.parse(a.started_at);
}

export const openSessions = computed(() => [...sessions.value.values()].filter((session) => !ended(session)).toSorted(newestFirst));

/** Decides which controls show. What is allowed is the relay's to decide. */
export function may(session: Session, needed: Access): boolean {
  return accessOrder.indexOf(session.access) >= accessOrder.indexOf(needed);
}

export function agentName(agent: string): string {
  return agent === "claude" ? "Claude Code" : oneLine(sentence(agent));
}

export function titleOf({ name, title, agent, command }: Session): string {
  const [program = "shell", ...args] = command ?? [];
  return oneLine((name || title || (agent ? agentName(agent) : quote([program.replace(/^\/.*\//, ""), ...args]))).slice(0, 200));
}

export function iconOf(session: Session): IconName {
  return session.agent ? "agent" : "terminal";
}

export function placeOf({ project, cwd }: { project: string; cwd: string }): string {
  return oneLine([project, cwd !== "." && cwd].filter(Boolean).join("/"));
}

// An agent that is told to end does so in good order, with the status of TERM.
function terminatedAgent({ agent, exit_code: code }: Session): boolean {
  return !!agent && code === 143;
}

export function standingOf(session: Session): { tone: Tone; text: string } {
  const { state, activity, exit_code: code, signal, error } = session;
  if (state === "lost") return { tone: "bad", text: "Lost" };
  if (error) return { tone: "bad", text: "Failed" };
  if (state === "exited") return code && !signal && !terminatedAgent(session) ? { tone: "bad", text: `Exit ${code}` } : { tone: "neutral", text: "Ended" };
  if (machines.value.get(session.machine)?.online === false) return { tone: "neutral", text: "Offline" };
  if (state === "waiting" || activity === "waiting") return { tone: "warn", text: "Waiting" };
  if (activity === "idle") return { tone: "neutral", text: "Idle" };
  return { tone: "good", text: activity ? "Working" : "Running" };
}

export function endOf(session: Session): string {
  const { error, signal, exit_code: code } = session;
  if (terminatedAgent(session)) return "The session has ended.";
  if (error) return oneLine([error.message, error.hint ?? ""].filter(Boolean).map(sentence).join(". "));
  return signal ? `Ended by signal ${oneLine(signal)}.` : `Ended with status ${code}.`;
}

export function factsOf(session: Session): string[] {
  const named = session.agent && (session.name || session.title);
  return [named ? agentName(session.agent ?? "") : "", session.machine, placeOf(session), session.user === me.value?.user ? "" : oneLine(session.user)];
}

export function SessionBadge({ session }: { session: Session }) {
  const { tone, text } = standingOf(session);
  return <Badge tone={tone}>{text}</Badge>;
}

export function SessionList({ of }: { of: Session[] }) {
  return (
    <ul class="list">
      {of.map((session) => (
        <Row
          key={session.id}
          icon={iconOf(session)}
          title={titleOf(session)}
          href={href("sessions", session.id)}
          detail={<Facts of={[...factsOf(session), <Time key="time" at={session.ended_at ?? session.started_at} />]} />}
        >
          <SessionBadge session={session} />
        </Row>
      ))}
    </ul>
  );
}

export function LinkBanner({ status, machine }: { status: Status; machine: string }) {
  if (!("error" in status)) return null;
  const cause = status.error.code === "offline" ? `${machine} is offline` : sentence(oneLine(status.error.message));
  return (
    <div class={`banner ${status.is === "failed" ? "bad" : "warn"}`} role="status">
      <Icon name={status.is === "failed" ? "alert" : "offline"} />
      {status.is === "failed" ? cause : `${cause}. Reconnecting…`}
    </div>
  );
}

export function fetchRecording(machine: string, session: string): Promise<Blob> {
  return query(linkAddress(machine), session, "export", { limit: 64 << 20 });
}
