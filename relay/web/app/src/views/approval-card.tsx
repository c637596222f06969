import type { ComponentChildren } from "preact";
import { useEffect, useId, useState } from "preact/hooks";
import { newId } from "../api/id";
import type { Ask, Decision, GrantInput, Outcome, Question } from "../api/types";
import { quote } from "../text/shell";
import { hidesText, oneLine } from "../text/visible";
import { Code, Diff, Exact } from "../ui/code";
import { Button, Field, Form, Time, type Tone, now } from "../ui/controls";
import { useAction } from "../ui/hooks";
import { Icon, type IconName } from "../ui/icon";
import { Facts } from "../ui/layout";
import { Markdown } from "../ui/markdown";
import { Failure, Notice } from "../ui/states";
import { placeOf } from "./session-parts";

interface Props {
  ask: Ask;
  outcome: Outcome;
  /** Where the request comes from. */
  origin?: ComponentChildren[];
  /** Changes when the card moves to where another one was. */
  position?: number;
  /** Missing for somebody who may only look. */
  decide?: (decision: Decision) => Promise<unknown>;
}

export function ApprovalCard({ ask, outcome: reported, origin = [], position, decide }: Props) {
  const titleId = useId();
  // This clock may be wrong, so the buttons stay and the relay has the last word.
  const overdue = !!ask.expires_at && Date.parse(ask.expires_at) < now.value;
  const pending = reported.state === "pending";
  const expiry = pending && ask.expires_at && (overdue ? "expired" : <>expires <Time at={ask.expires_at} /></>);
  return (
    <article class={`card stack approval ${pending ? "pending" : ""}`} aria-labelledby={titleId}>
      <header>
        <span class={`tile ${pending ? "warn" : ""}`}>
          <Icon name={ask.plan ? "plan" : ask.kind === "grant" ? "key" : "shield"} />
        </span>
        <div>
          <h3 id={titleId}>{headline(ask)}</h3>
          <div class="meta">
            <Facts of={[...origin, expiry]} />
          </div>
        </div>
      </header>
      <Subject ask={ask} pending={pending} />
      {!pending && <Verdict outcome={reported} />}
      {pending && (decide ? <Answer ask={ask} position={position} decide={decide} /> : <p class="hint">Waiting for somebody who may answer.</p>)}
    </article>
  );
}

function fieldsOf(input: unknown): Record<string, unknown> {
  return typeof input === "object" && input ? (input as Record<string, unknown>) : {};
}

export function commandOf(input: unknown): string | undefined {
  const { command } = fieldsOf(input);
  return typeof command === "string" ? command : Array.isArray(command) ? quote(command.map(String)) : undefined;
}

function headline({ kind, tool, input, diff, plan, questions }: Ask): string {
  if (kind === "grant") return "Start with these grants?";
  if (questions?.length) return questions.length > 1 ? "The agent has questions" : "The agent has a question";
  if (plan) return "Go ahead with this plan?";
  if (diff) return "Make this change?";
  return commandOf(input) && /^(bash|shell)$/i.test(tool) ? "Run this command?" : `Use ${oneLine(tool)}?`;
}

/** What is to be allowed, whole. */
function Subject({ ask, pending }: { ask: Ask; pending: boolean }) {
  const { kind, input, summary, diff, plan, questions } = ask;
  if (kind === "grant") return <GrantSubject input={input as GrantInput} />;
  if (questions?.length) return pending ? null : <Code text={questions.map(({ question }) => question).join("\n")} />;
  if (plan) return hidesText(plan) ? <Code text={plan} /> : <Markdown text={plan} />;
  const command = commandOf(input);
  const keys = Object.keys(fieldsOf(input));
  // The input is folded only where the rest of the card says all that it does.
  const saidAll = diff || (command !== undefined && keys.every((key) => ["command", "description", "timeout", "cwd"].includes(key)));
  return (
    <>
      {(command !== undefined || !diff?.includes(`\n+++ ${summary}\n`)) && <Code text={command ?? summary} />}
      {diff && <Diff text={diff} />}
      {keys.length > 0 && (
        <details class="more" open={!saidAll}>
          <summary>Exact input</summary>
          <Code text={JSON.stringify(input, null, 2)} />
        </details>
      )}
    </>
  );
}

function GrantSubject({ input }: { input: GrantInput }) {
  const variables = Object.entries(input.env ?? {}).map(([name, value]) => `${quote([name])}=${quote([value])} `);
  return (
    <>
      <p>
        <b>{oneLine(input.grants?.join(", ") ?? "")}</b>, in {placeOf(input)}, for:
      </p>
      <Code text={variables.join("") + quote(input.command ?? [])} />
    </>
  );
}

const verdicts: Record<string, [Tone, IconName, string]> = {
  allowed: ["good", "check", "Allowed"],
  denied: ["bad", "close", "Denied"],
  expired: ["neutral", "clock", "Expired: nobody answered in time"],
};

export function verdictOf({ state, decided_by: by, reason }: Outcome): [Tone, IconName, string] {
  const [tone, icon, text] = verdicts[state] ?? ["neutral", "close", "Withdrawn: the turn or the session ended first"];
  return [tone, icon, tone === "neutral" ? text : oneLine(text + (by ? ` by ${by}` : "") + (reason ? `: ${reason}` : ""))];
}

function Verdict({ outcome }: { outcome: Outcome }) {
  const [tone, icon, text] = verdictOf(outcome);
  return (
    <Notice tone={tone} icon={icon}>
      {text}
    </Notice>
  );
}

// A tap that was meant for what stood here a moment ago must not allow this.
function useArmed(position: unknown): boolean {
  const [armedAt, setArmedAt] = useState<{ position: unknown }>();
  useEffect(() => {
    const timer = setTimeout(() => setArmedAt({ position }), 400);
    return () => clearTimeout(timer);
  }, [position]);
  return !!armedAt && armedAt.position === position;
}

function Answer({ ask, position, decide }: Pick<Props, "ask" | "position"> & Required<Pick<Props, "decide">>) {
  const action = useAction();
  const armed = useArmed(position);
  const [ids] = useState(() => ({ allow: newId(), allow_always: newId(), deny: newId() }));
  const [reason, setReason] = useState<string>();
  const [answers, setAnswers] = useState<string[]>([]);
  const questions = ask.questions ?? [];
  const send = (decision: Decision["decision"], rest?: Partial<Decision>) => action.run(() => decide({ id: ids[decision], decision, ...rest }));
  const allow = () => send("allow", questions.length > 0 ? { answers: Object.fromEntries(questions.map(({ question }, i) => [question, answers[i] ?? ""])) } : {});

  return (
    <Form onSubmit={reason === undefined ? allow : () => send("deny", { reason })}>
      {questions.map((question, i) => (
        <QuestionField key={i} question={question} onAnswer={(answer) => setAnswers((old) => Object.assign([...old], { [i]: answer }))} />
      ))}
      {ask.always && (
        <p class="hint verbatim">
          Until the session ends, “Always allow” covers <Exact text={ask.always} />.
        </p>
      )}
      {reason !== undefined && <Field kind="prose" label="Why not, or what to do instead (optional)" value={reason} onInput={setReason} />}
      <Failure error={action.error} />
      {reason === undefined ? (
        <div key="ask" class="actions">
          <Button kind="danger" onClick={() => setReason("")}>
            Deny…
          </Button>
          {ask.always && (
            <Button disabled={!armed} onClick={() => send("allow_always")}>
              Always allow
            </Button>
          )}
          <Button submit kind="primary" busy={action.busy} disabled={!armed || questions.some((_, i) => !answers[i])}>
            {questions.length > 0 ? "Answer" : "Allow"}
          </Button>
        </div>
      ) : (
        <div key="deny" class="actions">
          <Button submit focused kind="danger" busy={action.busy}>
            Deny
          </Button>
          <Button onClick={() => setReason(undefined)}>Back</Button>
        </div>
      )}
    </Form>
  );
}

function QuestionField({ question, onAnswer }: { question: Question; onAnswer: (answer: string) => void }) {
  const name = useId();
  const [picked, setPicked] = useState<string[]>([]);
  const [other, setOther] = useState("");
  const many = question.multi_select;
  const change = (labels: string[], own: string) => {
    setPicked(labels);
    setOther(own);
    onAnswer([...labels, own.trim()].filter(Boolean).join(", "));
  };
  const toggle = (label: string) => {
    if (many) change(picked.includes(label) ? picked.filter((one) => one !== label) : [...picked, label], other);
    else change([label], "");
  };
  return (
    <fieldset>
      <legend class="verbatim">
        <Exact text={question.question} />
      </legend>
      <div class="choices column">
        {question.options?.map(({ label, description }) => (
          <label key={label} class="choice">
            <input type={many ? "checkbox" : "radio"} name={name} checked={picked.includes(label)} onChange={() => toggle(label)} />
            <span>
              {oneLine(label)}
              {description && <small>{oneLine(description)}</small>}
            </span>
          </label>
        ))}
        <Field label="Your own answer" value={other} onInput={(text) => change(many ? picked : [], text)} />
      </div>
    </fieldset>
  );
}
