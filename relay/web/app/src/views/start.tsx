import { useCallback, useRef, useState } from "preact/hooks";
import { ApiError, hasCode } from "../api/error";
import { linkAddress, list, path, post } from "../api/http";
import { newId } from "../api/id";
import type { Conversation, Machine, Session } from "../api/types";
import { go } from "../router";
import { machines, noteSession } from "../state/live";
import { load, save } from "../state/storage";
import { split } from "../text/shell";
import { oneLine } from "../text/visible";
import { Button, Field, Form, Segments, Select, Time } from "../ui/controls";
import { Dialog, closeDialog, openDialog } from "../ui/dialog";
import { useAction, useLoad } from "../ui/hooks";
import { Facts, Row } from "../ui/layout";
import { Await, Empty, Failure } from "../ui/states";
import { query } from "../wire/query";
import { pendingApprovals } from "./approval";
import { agentName } from "./session-parts";

type Kind = "shell" | "claude" | "codex" | "resume";

interface Choice {
  machine?: string;
  project?: string;
  kind?: Kind;
}

const kinds = [
  ["shell", "Shell"],
  ["claude", "Claude Code"],
  ["codex", "Codex"],
  ["resume", "Resume"],
] as const;

export function StartButton({ machine }: { machine?: string }) {
  // On a phone it floats within the thumb's reach, but never over a card's Allow.
  return (
    <div class={pendingApprovals.value.length > 0 ? "" : "thumb"}>
      <Button kind="primary" icon="plus" onClick={() => openDialog(<StartDialog {...(machine && { machine })} />)}>
        New session
      </Button>
    </div>
  );
}

export function StartDialog(preset: Choice) {
  const [choice, setChoice] = useState<Choice>(() => ({ ...load<Choice>("start"), ...preset }));
  const online = [...machines.value.values()].filter((machine) => machine.online);
  // A machine that drops out while the dialog is open is not swapped for another unnoticed.
  const [first] = useState(() => (online.find(({ name }) => name === choice.machine) ?? online[0])?.name);
  const [picked, setPicked] = useState(first);
  const machine = machines.value.get(picked ?? "");
  if (!machine) {
    return (
      <Dialog title="New session">
        <Empty icon="offline" title="No machine is online">
          <p>
            Wake one, or run <code>farhand-runner start</code> on it.
          </p>
        </Empty>
      </Dialog>
    );
  }
  const projects = machine.projects ?? [];
  const project = projects.find((name) => name === choice.project) ?? projects[0] ?? "";
  const kind = choice.kind ?? "shell";
  const started = (id: string) => {
    save("start", { machine: machine.name, project, kind });
    closeDialog();
    go("sessions", id);
  };
  const names = [...new Set([machine, ...online])].map(({ name }) => name).toSorted();
  return (
    <Dialog title="New session">
      <Segments label="What to start" value={kind} options={kinds} onChange={(next) => setChoice({ ...choice, kind: next })} />
      <div class="fields">
        <Select label="Machine" value={machine.name} options={names.map((name) => [name, name])} onChange={setPicked} />
        <Select label="Project" value={project} options={projects.map((name) => [name, oneLine(name)])} onChange={(next) => setChoice({ ...choice, project: next })} />
      </div>
      {kind === "resume" ? (
        <Conversations machine={machine.name} project={project} started={started} />
      ) : (
        <Fresh key={machine.name} kind={kind} machine={machine} project={project} started={started} />
      )}
    </Dialog>
  );
}

/** Gives the same id again after a failure that may have started the session all the same. */
export function useSessionId() {
  const unsure = useRef<{ request: string; id: string } | undefined>(undefined);
  return async (what: unknown, start: (id: string) => Promise<string>): Promise<string> => {
    const request = JSON.stringify(what);
    const id = unsure.current?.request === request ? unsure.current.id : newId();
    try {
      return await start(id);
    } catch (error) {
      unsure.current = error instanceof ApiError && error.temporary ? { request, id } : undefined;
      throw error;
    }
  };
}

/** Starts an agent, or finds the session that has the conversation open already. */
async function startAgent(machine: string, request: object): Promise<string> {
  try {
    const session = await post<Session>(path`machines/${machine}/agents`, request);
    noteSession(session);
    return session.id;
  } catch (error) {
    if (hasCode(error, "conflict") && error.choices[0]) return error.choices[0];
    throw error;
  }
}

// Near enough for the first prompt; the terminal sets the exact size when it opens.
function guessSize() {
  const phone = innerWidth < 768;
  const within = (cells: number) => Math.min(Math.max(Math.floor(cells), 10), 500);
  return { cols: within(phone ? (innerWidth - 22) / 7.25 : (innerWidth - 268) / 8.45), rows: within((innerHeight - 120) / 20) };
}

interface StartProps {
  project: string;
  started: (id: string) => void;
}

function Fresh({ kind, machine, project, started }: StartProps & { kind: Kind; machine: Machine }) {
  const [command, setCommand] = useState("");
  const [prompt, setPrompt] = useState("");
  const [name, setName] = useState("");
  const [grants, setGrants] = useState<string[]>([]);
  const action = useAction();
  const withId = useSessionId();
  const shared = { project, grants, name: name.trim() };
  const start = async (id: string) => {
    if (kind !== "shell") return startAgent(machine.name, { ...shared, id, agent: kind, prompt: prompt.trim() ? { id, text: prompt } : undefined });
    const terminal = { term: "xterm-256color", size: guessSize() };
    await query(linkAddress(machine.name), id, "start", { start: { ...shared, command: split(command), terminal } });
    return id;
  };
  return (
    <Form onSubmit={() => action.run(() => withId([kind, shared, command, prompt], start).then(started))}>
      {kind === "shell" ? (
        <Field label="Command" placeholder="The machine's shell" value={command} onInput={setCommand} />
      ) : (
        <Field kind="prose" label="First prompt" placeholder={`What should ${agentName(kind)} do?`} value={prompt} onInput={setPrompt} />
      )}
      <details class="more">
        <summary>Name and grants</summary>
        <div class="stack">
          <Field label="Name" value={name} onInput={setName} />
          <Grants offered={requestableGrants(machine)} chosen={grants} onChange={setGrants} />
        </div>
      </details>
      <Failure error={action.error} />
      <Button submit kind="primary" busy={action.busy}>
        Start
      </Button>
    </Form>
  );
}

export function requestableGrants(machine?: Machine): string[] {
  return machine?.grants?.filter((grant) => !machine.standing_grants?.includes(grant)) ?? [];
}

export function Grants({ offered, chosen, onChange }: { offered: string[]; chosen: string[]; onChange: (chosen: string[]) => void }) {
  if (offered.length === 0) return null;
  const toggle = (grant: string) => onChange(chosen.includes(grant) ? chosen.filter((other) => other !== grant) : [...chosen, grant]);
  return (
    <fieldset>
      <legend>Grants</legend>
      <div class="choices">
        {offered.map((grant) => (
          <label key={grant} class="choice">
            <input type="checkbox" checked={chosen.includes(grant)} onChange={() => toggle(grant)} />
            {oneLine(grant)}
          </label>
        ))}
      </div>
    </fieldset>
  );
}

function Conversations({ machine, project, started }: StartProps & { machine: string }) {
  const loaded = useLoad(useCallback(() => list<Conversation>(path`machines/${machine}/conversations?project=${project}`), [machine, project]));
  const action = useAction();
  const withId = useSessionId();
  const [resuming, setResuming] = useState<string>();
  const resume = ({ id: conversation, agent, session }: Conversation) =>
    action.run(async () => {
      setResuming(conversation);
      started(session ?? (await withId(conversation, (id) => startAgent(machine, { id, agent, project, resume: conversation }))));
    });
  return (
    <Await loaded={loaded}>
      {(conversations) =>
        conversations.length === 0 ? (
          <Empty icon="history" title="No past conversations">
            <p>Those that you begin in this project, here or at the desk, will show here.</p>
          </Empty>
        ) : (
          <>
            <Failure error={action.error} />
            <ul class="list" aria-label="Past conversations">
              {conversations.slice(0, 200).map((past) => (
                <Row
                  key={past.id}
                  icon="agent"
                  tone={past.session ? "good" : undefined}
                  title={oneLine(past.title) || "Untitled"}
                  detail={<Facts of={[agentName(past.agent), oneLine(past.cwd.split("/").at(-1) ?? "").replace(/^\.$/, ""), past.session ? "open now" : <Time key="time" at={past.updated_at} />]} />}
                  onClick={() => resume(past)}
                >
                  {action.busy && resuming === past.id && <span class="spinner" role="status" aria-label="Resuming" />}
                </Row>
              ))}
            </ul>
          </>
        )
      }
    </Await>
  );
}
