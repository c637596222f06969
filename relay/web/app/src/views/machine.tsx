import { useState } from "preact/hooks";
import { path, post, remove } from "../api/http";
import type { Machine } from "../api/types";
import { go, href } from "../router";
import { isAdmin, me } from "../state/account";
import { machines, syncs } from "../state/live";
import { oneLine } from "../text/visible";
import { Code } from "../ui/code";
import { Badge, Button, Field, Form, Time } from "../ui/controls";
import { Confirm, Dialog, closeDialog, openDialog } from "../ui/dialog";
import { useAction } from "../ui/hooks";
import { Facts, Page, Row, Section } from "../ui/layout";
import { Empty, Failure, Notice, Skeleton } from "../ui/states";
import { SessionList, openSessions } from "./session-parts";
import { StartButton, StartDialog, requestableGrants } from "./start";

export function MachineBadge({ machine: { online, problem } }: { machine: Machine }) {
  if (online && problem) return <Badge tone="bad">Policy error</Badge>;
  return <Badge tone={online ? "good" : "neutral"}>{online ? "Online" : "Offline"}</Badge>;
}

export function MachinePage({ name }: { name: string }) {
  const machine = machines.value.get(name);
  if (!machine) {
    return (
      <Page title={oneLine(name)} back={href()}>
        {syncs.value ? <Empty icon="machine" title="There is no such machine" /> : <Skeleton />}
      </Page>
    );
  }
  const { online, owner, os, arch, version, sandbox, projects, standing_grants: standing, problem, last_seen: lastSeen } = machine;
  const running = openSessions.value.filter((session) => session.machine === name);
  return (
    <Page title={name} back={href()} actions={online && <StartButton machine={name} />}>
      {problem && <Notice tone="bad">Its policy refuses new sessions: {oneLine(problem)}</Notice>}
      <ul class="list">
        <Row
          icon="machine"
          title={`Owned by ${owner}`}
          detail={<Facts of={[os && oneLine(`${os}/${arch}`), oneLine(version), !online && lastSeen && <>last seen <Time at={lastSeen} /></>]} />}
        >
          <MachineBadge machine={machine} />
        </Row>
        <Row icon="shield" tone={sandbox === "off" ? "warn" : undefined} title="Sandbox" detail={oneLine(sandbox) || "Not reported yet"} />
        <Row icon="key" title="Grants on request" detail={oneLine(requestableGrants(machine).join(", ")) || "None"} />
        {standing && <Row icon="key" title="Standing grants" detail={oneLine(standing.join(", "))} />}
      </ul>
      {!!projects?.length && (
        <Section title="Projects">
          <ul class="list">
            {projects.map((project) => (
              <Row key={project} icon="terminal" title={oneLine(project)} onClick={online ? () => openDialog(<StartDialog machine={name} project={project} />) : undefined} />
            ))}
          </ul>
        </Section>
      )}
      {running.length > 0 && (
        <Section title="Sessions">
          <SessionList of={running} />
        </Section>
      )}
      {(isAdmin.value || owner === me.value?.user) && (
        <div>
          <Button kind="danger" icon="trash" onClick={() => openDialog(<RemoveMachine name={name} />)}>
            Remove this machine
          </Button>
        </div>
      )}
    </Page>
  );
}

function RemoveMachine({ name }: { name: string }) {
  return (
    <Confirm title={`Remove ${name}?`} verb="Remove" work={() => remove(path`machines/${name}`).then(() => go())}>
      <p>It loses its link to this relay, and has to be enrolled again to come back.</p>
    </Confirm>
  );
}

export function Enroll() {
  const [name, setName] = useState("");
  const [token, setToken] = useState<string>();
  const action = useAction();
  const machine = name.trim();
  const create = async () => {
    if (machines.value.has(machine)) throw new Error(`There is a machine called ${machine} already. Choose another name, or remove that one first.`);
    setToken((await post<{ token: string }>("tokens", { machine })).token);
  };
  if (!token) {
    return (
      <Dialog title="Add a machine">
        <Form onSubmit={() => action.run(create)}>
          <Field label="Name" placeholder="laptop" required value={name} onInput={setName} />
          <Failure error={action.error} />
          <Button submit kind="primary" busy={action.busy}>
            Get the command
          </Button>
        </Form>
      </Dialog>
    );
  }
  const online = machines.value.get(machine)?.online;
  return (
    <Dialog title="Add a machine">
      <p>
        On <b>{machine}</b>, with Farhand installed, run this in a project's folder. It works once, within an hour.
      </p>
      <Code text={`FARHAND_ENROLL_TOKEN=${token} farhand-runner enroll && farhand-runner service install`} copyable />
      <Notice tone={online ? "good" : "neutral"} icon={online ? "check" : "clock"}>
        {online ? `${machine} is online.` : `Waiting for ${machine} to connect…`}
      </Notice>
      {online && (
        <Button kind="primary" onClick={closeDialog}>
          Done
        </Button>
      )}
    </Dialog>
  );
}
