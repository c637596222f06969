import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import { list } from "../api/http";
import type { Machine, Session } from "../api/types";
import { href } from "../router";
import { canOperate } from "../state/account";
import { ended, machines, proposals, sessions, syncs } from "../state/live";
import { oneLine } from "../text/visible";
import { Button, Field } from "../ui/controls";
import { openDialog } from "../ui/dialog";
import { useLoad } from "../ui/hooks";
import { Facts, Page, Row, Section } from "../ui/layout";
import { Await, Empty, Notice, Skeleton } from "../ui/states";
import { InboxCard, pendingApprovals } from "./approval";
import { Enroll, MachineBadge } from "./machine";
import { ProposalList } from "./proposals";
import { SessionList, factsOf, newestFirst, openSessions, titleOf } from "./session-parts";
import { StartButton } from "./start";

const pageSize = 50;

export function Home() {
  return (
    <Page title="Home" actions={machines.value.size > 0 && <StartButton />}>
      {syncs.value === 0 ? (
        <Skeleton rows={4} />
      ) : (
        <>
          <Waiting />
          {(machines.value.size > 0 || openSessions.value.length > 0 || !canOperate.value) && <Sessions />}
          {canOperate.value && <Machines />}
        </>
      )}
    </Page>
  );
}

function Waiting() {
  const plans = proposals.value.filter(({ state }) => state === "planned");
  if (pendingApprovals.value.length + plans.length === 0) return <Notice icon="check">Nothing is waiting for you.</Notice>;
  return (
    <Section title="Waiting for you">
      <Paged all={pendingApprovals.value}>
        {(shown) => shown.map((approval, i) => <InboxCard key={approval.id} approval={approval} position={i} />)}
      </Paged>
      {plans.length > 0 && <ProposalList of={plans} />}
    </Section>
  );
}

function Sessions() {
  return (
    <Section title="Sessions">
      {openSessions.value.length > 0 ? (
        <Paged all={openSessions.value}>{(shown) => <SessionList of={shown} />}</Paged>
      ) : (
        <Empty icon="terminal" title="Nothing is running">
          <p>{canOperate.value ? "Start a shell or an agent. It keeps running when you close this page." : "Sessions that are shared with you show here."}</p>
        </Empty>
      )}
    </Section>
  );
}

function onlineFirst(a: Machine, b: Machine): number {
  return Number(b.online) - Number(a.online) || a.name.localeCompare(b.name);
}

function Machines() {
  const all = [...machines.value.values()].toSorted(onlineFirst);
  const add = (kind: "quiet" | "primary") => (
    <Button kind={kind} icon="plus" onClick={() => openDialog(<Enroll />)}>
      Add a machine
    </Button>
  );
  return (
    <Section title="Machines" action={all.length > 0 && add("quiet")}>
      {all.length === 0 && (
        <Empty icon="machine" title="No machines yet">
          <p>Paste one line on a laptop or a server. It dials out to this relay, so it needs no open port.</p>
          {add("primary")}
        </Empty>
      )}
      <Paged all={all}>
        {(shown) => (
          <ul class="list">
            {shown.map((machine) => (
              <Row
                key={machine.name}
                icon="machine"
                title={machine.name}
                href={href("machines", machine.name)}
                detail={<Facts of={[machine.os, machine.projects?.slice(0, 4).join(", ") ?? ""].map(oneLine)} />}
              >
                <MachineBadge machine={machine} />
              </Row>
            ))}
          </ul>
        )}
      </Paged>
    </Section>
  );
}

/** A fleet's lists are long; the page draws a part at a time. */
function Paged<T>({ all, children }: { all: T[]; children: (shown: T[]) => ComponentChildren }) {
  const [limit, setLimit] = useState(pageSize);
  return (
    <>
      {all.length > 0 && children(all.slice(0, limit))}
      {all.length > limit && <Button onClick={() => setLimit(limit + 4 * pageSize)}>Show more ({all.length - limit} left)</Button>}
    </>
  );
}

const allSessions = () => list<Session>("sessions?all=1");

export function History() {
  const loaded = useLoad(allSessions, syncs.value);
  const [search, setSearch] = useState("");
  const matches = (session: Session) => [titleOf(session), ...factsOf(session)].join(" ").toLowerCase().includes(search.trim().toLowerCase());
  return (
    <Page title="History">
      <Await loaded={loaded}>
        {(fetched) => {
          const known = new Map([...fetched, ...sessions.value.values()].map((session) => [session.id, session]));
          const past = [...known.values()].filter(ended).toSorted(newestFirst);
          const found = past.filter(matches);
          return (
            <div class="section">
              {past.length > 0 && <Field label="Search" placeholder="Name, command, machine or project" value={search} onInput={setSearch} />}
              <Paged all={found}>{(shown) => <SessionList of={shown} />}</Paged>
              {found.length === 0 && (
                <Empty icon="history" title={past.length > 0 ? "No session matches" : "No session has ended yet"}>
                  <p>An ended session can be read and replayed for as long as its machine keeps the log.</p>
                </Empty>
              )}
            </div>
          );
        }}
      </Await>
    </Page>
  );
}
