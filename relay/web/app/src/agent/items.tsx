import { useState } from "preact/hooks";
import { path } from "../api/http";
import type { Session } from "../api/types";
import { me } from "../state/account";
import { ended } from "../state/live";
import { type Pending, forget } from "../state/outbox";
import { count, dollars } from "../text/format";
import { oneLine, withoutAnsi } from "../text/visible";
import { Code, Diff } from "../ui/code";
import { Button } from "../ui/controls";
import { openDialog } from "../ui/dialog";
import { Icon } from "../ui/icon";
import { Facts } from "../ui/layout";
import { Markdown } from "../ui/markdown";
import { Notice } from "../ui/states";
import { sendDecision } from "../views/approval";
import { ApprovalCard, commandOf, verdictOf } from "../views/approval-card";
import { Restart } from "../views/session";
import { may } from "../views/session-parts";
import type { Item } from "./transcript";

type Props<Kind> = { item: Extract<Item, { is: Kind }>; session: Session };

export function ItemView({ item, session }: { item: Item; session: Session }) {
  switch (item.is) {
    case "prompt":
      return (
        <div class="prompt">
          {item.text && <p class="verbatim">{item.text}</p>}
          <div class="meta">
            <Facts of={[item.images > 0 && count(item.images, "picture"), item.by !== me.value?.user && oneLine(item.by)]} />
          </div>
        </div>
      );
    case "text":
      return <Markdown text={item.text} />;
    case "tool":
      return <ToolCall item={item} session={session} />;
    case "approval":
      return <Request item={item} session={session} />;
    case "result":
      return <TurnEnd item={item} session={session} />;
    case "notice":
      return (
        <Notice tone={item.failure ? "bad" : "neutral"}>
          <p class="verbatim">{withoutAnsi(item.text)}</p>
          {item.grants.length > 0 && may(session, "own") && (
            <Button icon="key" onClick={() => openDialog(<Restart session={session} suggested={item.grants} />)}>
              Restart with a grant
            </Button>
          )}
        </Notice>
      );
    case "divider":
      return <p class="aside divider">{item.text}</p>;
  }
}

function ToolCall({ item: { tool, input, summary, diff, result }, session }: Props<"tool">) {
  // Most are never unfolded, and an output may be a megabyte.
  const [open, setOpen] = useState(false);
  const command = commandOf(input);
  return (
    <details class="tool" onToggle={(event) => setOpen(event.currentTarget.open)}>
      <summary>
        <Icon name="chevron" />
        <b>{oneLine(tool)}</b>
        <code>{oneLine((summary || command || "").slice(0, 300))}</code>
        {result ? (
          <span class={`aside ${result.ok ? "good" : "bad"}`} role="img" aria-label={result.ok ? "succeeded" : "failed"}>
            <Icon name={result.ok ? "check" : "close"} />
          </span>
        ) : (
          !ended(session) && <span class="spinner" role="img" aria-label="running" />
        )}
      </summary>
      {open && (
        <div class="stack tight">
          {diff ? <Diff text={diff} /> : <Code text={command ?? JSON.stringify(input ?? {}, null, 2)} copyable />}
          {result?.output && (
            <div class="output">
              <Code text={withoutAnsi(result.output)} />
            </div>
          )}
        </div>
      )}
    </details>
  );
}

function Request({ item: { request, ask, outcome }, session }: Props<"approval">) {
  const [sent, setSent] = useState(outcome);
  const shown = outcome.state === "pending" ? sent : outcome;
  // Once settled, the tool call above it says what it was. A plan stays worth reading.
  if (shown.state !== "pending" && !ask.plan) {
    const [tone, icon, text] = verdictOf(shown);
    return (
      <p class={`aside ${tone}`}>
        <Icon name={icon} />
        {text}
      </p>
    );
  }
  const route = path`sessions/${session.id}/approvals/${request}`;
  return <ApprovalCard ask={ask} outcome={shown} decide={may(session, "approve") ? (decision) => sendDecision(route, decision).then(setSent) : undefined} />;
}

function TurnEnd({ item: { ok, interrupted, summary, tokens, cost } }: Props<"result">) {
  const failed = !ok && !interrupted;
  return (
    <p class={`aside ${failed ? "bad" : ""}`}>
      <Icon name={ok ? "check" : interrupted ? "stop" : "alert"} />
      <span>
        <Facts of={[ok ? "Done" : interrupted ? "Stopped" : "Failed", failed && oneLine(summary.slice(0, 500)), tokens > 0 && count(tokens, "token"), !!cost && dollars(cost)]} />
      </span>
    </p>
  );
}

/** A prompt that the agent has not echoed yet. With `tooLate`, it never will. */
export function PendingPrompt({ prompt: { id, text, images, state, refusal }, tooLate }: { prompt: Pending; tooLate: boolean }) {
  const failure = state === "refused" ? refusal : tooLate && "the session ended first";
  return (
    <div class="prompt pending">
      <p class="verbatim">{text || count(images.length || 1, "picture")}</p>
      <div class={`aside ${failure ? "bad" : ""}`} role="status">
        <Icon name={failure ? "alert" : "clock"} />
        {failure ? `Not delivered: ${failure}` : state === "stored" ? "Pending: the relay has it" : "Pending"}
        {failure && <Button kind="quiet" icon="trash" label="Discard" onClick={() => forget(id)} />}
      </div>
    </div>
  );
}
