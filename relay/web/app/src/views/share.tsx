import { useState } from "preact/hooks";
import { list, path, post, remove } from "../api/http";
import type { Share, ShareMode } from "../api/types";
import { Code } from "../ui/code";
import { Button, Segments, Select, Time } from "../ui/controls";
import { Dialog } from "../ui/dialog";
import { useAction, useLoad } from "../ui/hooks";
import { Row } from "../ui/layout";
import { Failure } from "../ui/states";

const modes = [
  ["view", "View"],
  ["approve", "Approve"],
  ["write", "Write"],
] as const;

const reach: Record<ShareMode, string> = {
  view: "watch this session and read all its output",
  approve: "watch this session and answer its approvals",
  write: "type in this session, and so run whatever it can",
};

const lifetimes = [
  ["3600", "An hour"],
  ["86400", "A day"],
  ["604800", "A week"],
] as const;

const allShares = () => list<Share>("shares");

export function ShareDialog({ session }: { session: string }) {
  const [mode, setMode] = useState<ShareMode>("view");
  const [lifetime, setLifetime] = useState("3600");
  const [created, setCreated] = useState<Share>();
  const shares = useLoad(allShares);
  const action = useAction();
  const create = async () => setCreated(await post<Share>("shares", { session, mode, ttl_seconds: Number(lifetime) }));
  const revoke = async (id: string) => {
    await remove(path`shares/${id}`);
    if (id === created?.id) setCreated(undefined);
  };
  const change = (work: () => Promise<void>) => action.run(() => work().then(shares.reload));
  const existing = shares.value?.filter((share) => share.session === session) ?? [];
  return (
    <Dialog title="Share this session">
      {created?.url ? (
        <>
          <p>Anybody with this link can {reach[created.mode]}. It is shown only now.</p>
          <Code text={created.url} copyable />
        </>
      ) : (
        <>
          <Segments label="Access" value={mode} options={modes} onChange={setMode} />
          <p class="hint">Anybody with the link can {reach[mode]}.</p>
          <Select label="Expires after" value={lifetime} options={lifetimes} onChange={setLifetime} />
          <Button kind="primary" icon="link" busy={action.busy} onClick={() => change(create)}>
            Create a link
          </Button>
        </>
      )}
      <Failure error={action.error ?? shares.error} />
      {existing.length > 0 && (
        <ul class="list" aria-label="Shares">
          {existing.map((share) => (
            <Row key={share.id} icon="link" title={`${share.user ?? "Link"}: ${share.mode}`} detail={<>expires <Time at={share.expires_at} /></>}>
              <Button kind="danger" onClick={() => change(() => revoke(share.id))}>
                Revoke
              </Button>
            </Row>
          ))}
        </ul>
      )}
    </Dialog>
  );
}
