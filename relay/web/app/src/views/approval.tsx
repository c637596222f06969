import { computed } from "@preact/signals";
import { useCallback } from "preact/hooks";
import { hasCode } from "../api/error";
import { get, path, post } from "../api/http";
import type { Approval, Decision } from "../api/types";
import { href } from "../router";
import { me } from "../state/account";
import { approvals, noteApproval, sessions, syncs } from "../state/live";
import { toast } from "../state/toasts";
import { oneLine } from "../text/visible";
import { messageOf, useLoad } from "../ui/hooks";
import { Page } from "../ui/layout";
import { Await } from "../ui/states";
import { ApprovalCard } from "./approval-card";
import { titleOf } from "./session-parts";

export const pendingApprovals = computed(() => [...approvals.value.values()].filter(({ state }) => state === "pending"));

/** Sends a decision. Whoever comes second is told who won, even though the card goes away. */
export async function sendDecision(route: string, decision: Decision): Promise<Approval> {
  try {
    const settled = await post<Approval>(route, decision);
    noteApproval(settled);
    return settled;
  } catch (error) {
    if (hasCode(error, "conflict")) toast(messageOf(error), true);
    throw error;
  }
}

export function InboxCard({ approval, position }: { approval: Approval; position?: number }) {
  const session = sessions.value.get(approval.session);
  const source = (
    <a href={href("sessions", approval.session)}>{session ? titleOf(session).slice(0, 60) : oneLine(approval.session_name ?? "") || "Session"}</a>
  );
  return (
    <ApprovalCard
      ask={approval}
      outcome={approval}
      origin={[source, approval.machine, approval.user !== me.value?.user && `started by ${oneLine(approval.user)}`]}
      position={position}
      decide={(decision) => sendDecision(path`approvals/${approval.id}/decision`, decision)}
    />
  );
}

/** Where a notification leads. */
export function ApprovalPage({ id }: { id: string }) {
  const loaded = useLoad(useCallback(() => get<Approval>(path`approvals/${id}`), [id]), syncs.value);
  return (
    <Page title="Approval" back={href()}>
      <Await loaded={loaded}>
        {(fetched) => (
          <div class="stack">
            <InboxCard approval={approvals.value.get(fetched.id) ?? fetched} />
            <a class="button" href={href("sessions", fetched.session)}>
              Open the session
            </a>
          </div>
        )}
      </Await>
    </Page>
  );
}
