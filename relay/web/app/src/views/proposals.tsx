import { useCallback, useState } from "preact/hooks";
import { get, path, post } from "../api/http";
import type { PlanVersion, Proposal } from "../api/types";
import { href } from "../router";
import { proposals, syncs } from "../state/live";
import { type DiffLine, compareLines } from "../text/diff";
import { sentence } from "../text/format";
import { oneLine } from "../text/visible";
import { Code, Lines } from "../ui/code";
import { Badge, Button, Field, Select, Time, type Tone } from "../ui/controls";
import { Confirm, openDialog } from "../ui/dialog";
import { useLoad } from "../ui/hooks";
import { Facts, Page, Row } from "../ui/layout";
import { Await, Empty, Notice, Skeleton } from "../ui/states";
import { WithFactor } from "./factor";
import { agentName } from "./session-parts";

const tones: Partial<Record<Proposal["state"], Tone>> = { planned: "warn", running: "good", done: "good", failed: "bad", refused: "bad" };

function StateBadge({ proposal: { state } }: { proposal: Proposal }) {
  return <Badge tone={tones[state]}>{state === "planned" ? "To review" : sentence(state)}</Badge>;
}

export function ProposalList({ of }: { of: Proposal[] }) {
  return (
    <ul class="list">
      {of.map((proposal) => (
        <Row
          key={proposal.id}
          icon="plan"
          tone={proposal.state === "planned" ? "warn" : undefined}
          title={oneLine(proposal.plan?.split("\n", 1)[0] ?? "") || `Proposal ${proposal.id.slice(0, 8)}`}
          href={href("proposals", proposal.id)}
          detail={<Facts of={[`from ${proposal.proposer}`, proposal.machine, <Time key="time" at={proposal.created_at} />]} />}
        >
          <StateBadge proposal={proposal} />
        </Row>
      ))}
    </ul>
  );
}

export function Proposals() {
  return (
    <Page title="Proposals">
      <div class="section">
        {syncs.value === 0 ? (
          <Skeleton />
        ) : proposals.value.length > 0 ? (
          <ProposalList of={proposals.value} />
        ) : (
          <Empty icon="plan" title="No proposals yet">
            <p>
              What a colleague, a CI job or another agent sends with <code>farhand proposal submit</code> is turned into a plan. Nothing runs until you approve it.
            </p>
          </Empty>
        )}
      </div>
    </Page>
  );
}

export function ProposalPage({ id }: { id: string }) {
  const loaded = useLoad(useCallback(() => get<Proposal>(path`proposals/${id}`), [id]), proposals.value);
  return (
    <Page title="Proposal" back={href("proposals")} actions={loaded.value && <StateBadge proposal={loaded.value} />}>
      <Await loaded={loaded}>{(proposal) => <Review proposal={proposal} changed={loaded.reload} />}</Await>
    </Page>
  );
}

function Review({ proposal, changed }: { proposal: Proposal; changed: () => void }) {
  const { id, state, machine, project = "", agent, proposer, session, reason, decided_by: decidedBy, standing_grants: standing } = proposal;
  const act = (verb: string, body?: object) => post(path`proposals/${id}/${verb}`, body).then(changed);
  const open = state === "planning" || state === "planned" || state === "refused";
  const reject = (
    <Confirm title="Reject this proposal?" verb="Reject" work={() => act("reject")}>
      <p>Nothing runs. {proposer} learns that it was rejected, and no more.</p>
    </Confirm>
  );
  const approve = (
    <WithFactor title={`Approve version ${proposal.version}?`} verb="Approve" work={(factor) => act("approve", { version: proposal.version, ...factor })}>
      <p>
        {agentName(agent)} will run on {machine} as you, with this plan and nothing else of the proposal.
      </p>
      <Code text={proposal.plan ?? ""} />
    </WithFactor>
  );
  return (
    <>
      {state === "failed" && reason && <Notice tone="bad">{oneLine(reason)}</Notice>}
      <Versions key={proposal.versions?.length} versions={proposal.versions ?? []} planning={state === "planning"} />
      <ul class="list">
        <Row
          icon="agent"
          title={`${agentName(agent)} on ${machine}`}
          detail={<Facts of={[oneLine(project), `from ${proposer}`, decidedBy && `decided by ${decidedBy}`, open && <>expires <Time at={proposal.expires_at} /></>]} />}
        >
          {session && (
            <a class="button" href={href("sessions", session)}>
              Open the session
            </a>
          )}
        </Row>
        <Row icon="key" title="Grants asked for" detail={oneLine(proposal.grants?.join(", ") ?? "") || "None"} />
        {standing && <Row icon="key" title="Standing grants that may apply" detail={oneLine(standing.join(", "))} />}
        {proposal.deletions && <Row icon="trash" tone="bad" title="Deletes without asking again" detail={oneLine(proposal.deletions.join(", "))} />}
      </ul>
      <details class="more">
        <summary>What {proposer} wrote (untrusted; the working agent never sees it)</summary>
        <Code text={proposal.text ?? ""} />
      </details>
      {(open || (state === "failed" && !session)) && (
        <div class="actions decision">
          {open && (
            <Button kind="danger" onClick={() => openDialog(reject)}>
              Reject
            </Button>
          )}
          {state !== "planning" && <Button onClick={() => openDialog(<Revise send={(note) => act("revise", { note })} />)}>Ask for a change</Button>}
          {state === "planned" && (
            <Button kind="primary" onClick={() => openDialog(approve)}>
              Approve
            </Button>
          )}
        </div>
      )}
    </>
  );
}

function Revise({ send }: { send: (note: string) => Promise<unknown> }) {
  const [note, setNote] = useState("");
  return (
    <Confirm title="Ask for a change" verb="Send" kind="primary" work={() => send(note)}>
      <Field kind="prose" label="What should be different?" hint="The planner writes a new version." required value={note} onInput={setNote} />
    </Confirm>
  );
}

/** The newest version beside an earlier one. A plan is plain text, exactly as the agent gets it. */
function Versions({ versions, planning }: { versions: PlanVersion[]; planning: boolean }) {
  const earlier = versions.slice(0, -1);
  const [picked, setPicked] = useState<string>();
  const newest = versions.at(-1) ?? { version: 1 };
  const other = earlier.find(({ version }) => String(version) === picked) ?? earlier.at(-1);
  const [before, after] = compareLines(other?.plan ?? newest.plan ?? "", newest.plan ?? other?.plan ?? "");
  const choices = earlier.map(({ version }) => [String(version), `Version ${version}`] as const);
  return (
    <div class="versions">
      {other && (
        <section class="stack tight" aria-label={`Version ${other.version}`}>
          <header>
            <h2>Version {other.version}</h2>
            {choices.length > 1 && <Select bare label="Compare with" value={String(other.version)} options={choices} onChange={setPicked} />}
          </header>
          <Version version={other} lines={before} planning={false} />
        </section>
      )}
      <section class="stack tight" aria-label={`Version ${newest.version}`}>
        <header>
          <h2>Version {newest.version}</h2>
          {other && <Badge tone="good">Newest</Badge>}
        </header>
        <Version version={newest} lines={after} planning={planning} />
      </section>
    </div>
  );
}

function Version({ version: { plan, reason, cut, note, note_by: noteBy }, lines, planning }: { version: PlanVersion; lines: DiffLine[]; planning: boolean }) {
  return (
    <>
      {plan && <Lines lines={lines} />}
      {!plan && (reason || !planning) && <Notice tone="warn">No plan{reason && `: ${oneLine(reason)}`}</Notice>}
      {!plan && !reason && planning && <Notice icon="clock">The planner is reading the project, in a sandbox where it can change nothing.</Notice>}
      {cut && <Notice tone="warn">The plan was too long and lost its last lines.</Notice>}
      {note && (
        <p class="hint verbatim">
          {noteBy} asked: {note}
        </p>
      )}
    </>
  );
}
