import { useSignal } from "@preact/signals";
import type { Terminal } from "@xterm/xterm";
import { useEffect, useRef, useState } from "preact/hooks";
import type { Session } from "../api/types";
import { ended } from "../state/live";
import { sentence } from "../text/format";
import { Button } from "../ui/controls";
import { LinkBanner, endOf, may } from "../views/session-parts";
import type { Status } from "../wire/attachment";
import { connect } from "./connect";
import { createEmulator } from "./emulator";
import { KeyBar } from "./keybar";
import { Replay } from "./replay";

export function View({ session }: { session: Session }) {
  const [replaying, setReplaying] = useState(false);
  if (replaying) return <Replay session={session} onClose={() => setReplaying(false)} />;
  return (
    <>
      <Screen session={session} />
      {ended(session) && (
        <div class="bar">
          <p role="status">{endOf(session)}</p>
          <Button icon="play" onClick={() => setReplaying(true)}>
            Replay
          </Button>
        </div>
      )}
    </>
  );
}

function Screen({ session }: { session: Session }) {
  const { id, machine, mode } = session;
  const screen = useRef<HTMLDivElement>(null);
  const control = useSignal(false);
  const [terminal, setTerminal] = useState<Terminal>();
  const [status, setStatus] = useState<Status>({ is: "connecting" });
  const [notice, setNotice] = useState("");
  // Fixed at the start, so that the screen stays as it is when the session ends.
  const [writable] = useState(mode === "pty" && may(session, "write") && !ended(session));

  useEffect(() => {
    const element = screen.current;
    if (!element) return;
    const emulator = createEmulator(element, { convertEol: mode === "pipes", disableStdin: !writable });
    emulator.terminal.textarea?.setAttribute("aria-label", "Terminal. Control F6 leaves it.");
    const disconnect = connect({ element, emulator, session: { id, machine, mode }, writable, control, status: setStatus, notice: setNotice });
    setTerminal(emulator.terminal);
    if (writable) emulator.terminal.focus();
    return () => {
      disconnect();
      emulator.dispose();
    };
  }, [id, machine, mode, writable, control]);

  return (
    <>
      <div class="stage">
        <div class="screen" ref={screen} data-link={status.is} />
        <LinkBanner status={status} machine={machine} />
        {status.is === "connecting" && <span class="spinner" role="status" aria-label="Connecting" />}
        {notice && !ended(session) && (
          <div class="remark" role="status">
            <span>{sentence(notice)}</span>
            <Button kind="quiet" icon="close" label="Dismiss" onClick={() => setNotice("")} />
          </div>
        )}
      </div>
      {writable && !ended(session) && <KeyBar terminal={terminal} control={control} />}
    </>
  );
}
