import { useEffect, useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { linkAddress } from "../api/http";
import type { Session } from "../api/types";
import { ended } from "../state/live";
import { forget, outbox } from "../state/outbox";
import { count, dollars } from "../text/format";
import { Button } from "../ui/controls";
import { openDialog } from "../ui/dialog";
import { Empty, Skeleton } from "../ui/states";
import { Restart } from "../views/session";
import { LinkBanner, agentName, endOf, may, placeOf } from "../views/session-parts";
import { Attachment, type Status } from "../wire/attachment";
import { Stream } from "../wire/frames";
import { Composer } from "./composer";
import { ItemView, PendingPrompt } from "./items";
import { type Item, Transcript } from "./transcript";

const pageSize = 150;
// Streamed text is drawn this often at most, in milliseconds.
const drawEvery = 50;

function useTranscript({ id, machine }: Session) {
  const [transcript] = useState(() => new Transcript(forget));
  const [status, setStatus] = useState<Status>({ is: "connecting" });
  const [, redraw] = useState({});
  useEffect(() => {
    let timer: ReturnType<typeof setTimeout> | undefined;
    const attachment = new Attachment({
      address: linkAddress(machine),
      session: id,
      pty: false,
      output(stream, bytes, done) {
        if (stream === Stream.stdout) transcript.feed(bytes);
        done();
        timer ??= setTimeout(() => {
          timer = undefined;
          redraw({});
        }, drawEvery);
      },
      missed: () => transcript.missed(),
      status(next) {
        if (next.is === "ended") transcript.end();
        setStatus(next);
      },
    });
    return () => {
      clearTimeout(timer);
      attachment.suspend();
    };
  }, [id, machine, transcript]);
  return { transcript, status };
}

/** Keeps the end in view as the content grows, unless the reader has scrolled up. */
function useFollow() {
  const scroller = useRef<HTMLDivElement>(null);
  const pinned = useRef(true);
  const [following, setFollowing] = useState(true);
  const toEnd = () => scroller.current?.scrollTo(0, scroller.current.scrollHeight);
  useLayoutEffect(() => {
    const element = scroller.current;
    if (!element?.firstElementChild) return;
    let lastTop = 0;
    element.onscroll = () => {
      const atEnd = element.scrollHeight - element.scrollTop - element.clientHeight < 40;
      if (atEnd || element.scrollTop < lastTop) setFollowing((pinned.current = atEnd));
      lastTop = element.scrollTop;
    };
    const observer = new ResizeObserver(() => pinned.current && element.scrollTo(0, element.scrollHeight));
    observer.observe(element);
    observer.observe(element.firstElementChild);
    return () => observer.disconnect();
  }, []);
  return { scroller, following, toEnd };
}

function Remembered({ item, session }: { item: Item; session: Session }) {
  return useMemo(() => <ItemView item={item} session={session} />, [item, session]);
}

export function View({ session }: { session: Session }) {
  const { transcript, status } = useTranscript(session);
  const { scroller, following, toEnd } = useFollow();
  const [shown, setShown] = useState(pageSize);
  const { items, state, mode, cost, tokens } = transcript;
  const pending = outbox.value.filter((prompt) => prompt.session === session.id);
  const agent = agentName(session.agent ?? "");
  const over = ended(session);
  const spent = cost === undefined ? (tokens > 0 ? count(tokens, "token") : "") : dollars(cost);
  const blank = items.length + pending.length === 0;
  return (
    <>
      <LinkBanner status={status} machine={session.machine} />
      <h2 class="sr-only">Conversation</h2>
      <div class="scroller" ref={scroller} data-link={status.is}>
        <div class="transcript" role="log" aria-label="Conversation" aria-busy={state === "working"}>
          {blank && status.is === "connecting" && <Skeleton />}
          {blank && status.is === "live" && (
            <Empty icon="agent" title={`${agent} is ready`}>
              <p>
                It works in {placeOf(session)} on {session.machine}, and goes on when you close this page.
              </p>
            </Empty>
          )}
          {items.length > shown && <Button onClick={() => setShown(shown + pageSize)}>Show earlier</Button>}
          {items.length <= shown && transcript.shortened && <p class="aside divider">For the start, run farhand logs {session.id}</p>}
          {items.slice(-shown).map((item) => (
            <Remembered key={item.key} item={item} session={session} />
          ))}
          {state === "working" && !over && (
            <p class="aside">
              <span class="spinner" />
              Working…
            </p>
          )}
          {pending.map((prompt) => (
            <PendingPrompt key={prompt.id} prompt={prompt} tooLate={status.is === "ended"} />
          ))}
        </div>
      </div>
      {over ? (
        <div class="bar">
          <p role="status">{endOf(session) + (spent && ` It used ${spent}.`)}</p>
          {may(session, "own") && (
            <Button kind="primary" icon="play" onClick={() => openDialog(<Restart session={session} />)}>
              Resume
            </Button>
          )}
        </div>
      ) : (
        <div class="dock">
          {!following && (
            <div class="latest">
              <Button onClick={toEnd}>{state === "waiting" ? "Waiting for an answer ↓" : "Latest ↓"}</Button>
            </div>
          )}
          {may(session, "write") && <Composer session={session.id} agent={agent} mode={mode} busy={state !== "idle"} spent={spent} onSend={toEnd} />}
        </div>
      )}
    </>
  );
}
