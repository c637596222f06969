import { useCallback, useState } from "preact/hooks";
import { hasCode } from "../api/error";
import { get, linkAddress, path, post } from "../api/http";
import type { Handoff, Session } from "../api/types";
import { go, href } from "../router";
import { me } from "../state/account";
import { ended, machines, noteSession, sessions, syncs } from "../state/live";
import { quote } from "../text/shell";
import { oneLine } from "../text/visible";
import { Code } from "../ui/code";
import { Button } from "../ui/controls";
import { Confirm, Dialog, Menu, openDialog } from "../ui/dialog";
import { orToast, useAction, useLoad, useTitle } from "../ui/hooks";
import { BackLink, Facts, Page } from "../ui/layout";
import { Await, Empty, Failure } from "../ui/states";
import { query } from "../wire/query";
import { InboxCard, pendingApprovals } from "./approval";
import { SessionBadge, endOf, factsOf, fetchRecording, may, titleOf } from "./session-parts";
import { ShareDialog } from "./share";
import { Grants, requestableGrants, useSessionId } from "./start";

// Each is a bundle of its own, which the first screen does without.
const terminalView = () => import("../terminal/view");
const agentView = () => import("../agent/view");

// A session that has just started may reach the relay's index a moment later.
async function fetchSession(id: string, tries = 4): Promise<Session> {
  try {
    return await get<Session>(path`sessions/${id}`);
  } catch (error) {
    if (!hasCode(error, "not_found") || tries === 1) throw error;
    await new Promise((resolve) => setTimeout(resolve, 300));
    return fetchSession(id, tries - 1);
  }
}

export function SessionPage({ id }: { id: string }) {
  const loaded = useLoad(useCallback(() => fetchSession(id), [id]), `${syncs.value} ${sessions.value.has(id)}`);
  const gone = hasCode(loaded.error, "not_found");
  const session = sessions.value.get(loaded.value?.id ?? id) ?? (gone ? undefined : loaded.value);
  if (session) return <Opened session={session} />;
  return (
    <Page title="Session" back={href()}>
      <Await loaded={{ ...loaded, value: undefined }}>{() => null}</Await>
    </Page>
  );
}

function Opened({ session }: { session: Session }) {
  const title = titleOf(session);
  useTitle(title);
  const view = useLoad(session.agent ? agentView : terminalView);
  // A browser remembers that a bundle failed to load, and an upgraded relay has other ones.
  const retryByReload = { ...view, reload: () => location.reload() };
  return (
    <div class="session">
      <header>
        {!me.value?.share && <BackLink to={href(...(ended(session) ? ["sessions"] : []))} />}
        <div>
          <h1>{title}</h1>
          <div class="meta">
            <Facts of={[...factsOf(session), !may(session, "write") && (may(session, "approve") ? "you may approve" : "view only")]} />
          </div>
        </div>
        <SessionBadge session={session} />
        <Button kind="quiet" icon="more" label="Session actions" onClick={() => openDialog(<Actions session={session} />)} />
      </header>
      {session.state === "waiting" ? (
        <AwaitingGrant session={session} />
      ) : session.error && session.state === "exited" ? (
        <Empty icon="alert" title="It did not start">
          <p>{endOf(session)}</p>
        </Empty>
      ) : (
        <Await loaded={retryByReload}>{({ View }) => <View session={session} />}</Await>
      )}
    </div>
  );
}

function AwaitingGrant({ session }: { session: Session }) {
  const approval = pendingApprovals.value.find((pending) => pending.session === session.id);
  if (!approval) {
    return (
      <Empty icon="clock" title="Waiting for an approver">
        <p>It starts once somebody whom the machine's policy names agrees to its grants: {oneLine(session.grants?.join(", ") ?? "")}.</p>
      </Empty>
    );
  }
  return (
    <div class="scroller">
      <div class="transcript">
        <InboxCard approval={approval} />
      </div>
    </div>
  );
}

function Actions({ session }: { session: Session }) {
  const { id, machine, agent } = session;
  const own = may(session, "own");
  const ask = (op: "kill" | "remove") => query(linkAddress(machine), id, op);
  const end = (
    <Confirm title="End this session?" verb="End session" work={() => ask("kill")}>
      <p>The command gets TERM. After 5 seconds, it and all that it started are killed.</p>
    </Confirm>
  );
  const forget = (
    <Confirm title="Delete this session?" verb="Delete" work={() => ask("remove").then(() => go("sessions"))}>
      <p>Its log is removed from {machine}.</p>
    </Confirm>
  );
  return (
    <Menu
      title="Session"
      items={[
        own && { icon: "link", text: "Share", choose: () => openDialog(<ShareDialog session={id} />) },
        own && !!agent && { icon: "key", text: "Restart with a grant", choose: () => openDialog(<Restart session={session} />) },
        own && !!agent && { icon: "machine", text: "Continue at the desk", choose: () => openDialog(<HandOff session={session} />) },
        { icon: "download", text: "Download the recording", choose: () => orToast(download(session)) },
        may(session, "write") && !ended(session) && { icon: "stop", text: "End session", danger: true, choose: () => openDialog(end) },
        own && ended(session) && { icon: "trash", text: "Delete", danger: true, choose: () => openDialog(forget) },
      ]}
    />
  );
}

async function download({ id, machine }: Session) {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([await fetchRecording(machine, id)], { type: "application/x-asciicast" }));
  link.download = `${id}.cast`;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

export function Restart({ session, suggested = [] }: { session: Session; suggested?: string[] }) {
  const offered = requestableGrants(machines.value.get(session.machine)).filter((grant) => !session.grants?.includes(grant));
  // What the agent suggests is untrusted, so nothing is ticked unless it is the one choice.
  const [grants, setGrants] = useState(suggested.length === 1 ? offered.filter((grant) => grant === suggested[0]) : []);
  const withId = useSessionId();
  const restart = async (id: string) => {
    const next = await post<Session>(path`sessions/${session.id}/restart`, { id, grants });
    noteSession(next);
    return next.id;
  };
  const verb = ended(session) ? "Resume" : "Restart";
  return (
    <Confirm title={`${verb} the agent`} verb={verb} kind="primary" work={() => withId(grants, restart).then((id) => go("sessions", id))}>
      <p>The conversation goes on in a new sandbox{session.grants?.length ? `, which keeps ${oneLine(session.grants.join(", "))}` : ""}.</p>
      <Grants offered={offered} chosen={grants} onChange={setGrants} />
      {offered.length === 0 && <p class="hint">The machine's policy has no further grant to ask for.</p>}
    </Confirm>
  );
}

function HandOff({ session }: { session: Session }) {
  const [handoff, setHandoff] = useState<Handoff>();
  const action = useAction();
  return (
    <Dialog title="Continue at the desk">
      {handoff ? (
        <>
          <p>Run this on {handoff.machine}:</p>
          <Code text={`${quote(["cd", handoff.cwd])} && ${quote(handoff.command)}`} copyable />
        </>
      ) : (
        <>
          <p>This ends the session, and gives you the command that goes on with the conversation on {session.machine}.</p>
          <Failure error={action.error} />
          <Button kind="primary" busy={action.busy} onClick={() => action.run(() => post<Handoff>(path`sessions/${session.id}/handoff`).then(setHandoff))}>
            End and get the command
          </Button>
        </>
      )}
    </Dialog>
  );
}
