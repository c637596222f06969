import { useState } from "preact/hooks";
import { list, path, post, remove } from "../api/http";
import { passkeyObstacle, registerPasskey } from "../api/passkeys";
import type { Device, Passkey, Target } from "../api/types";
import { me, refreshAccount, signOut } from "../state/account";
import { screenReader } from "../state/preferences";
import { disablePush, enablePush, pushState } from "../state/push";
import { theme } from "../state/theme";
import { toast } from "../state/toasts";
import { oneLine } from "../text/visible";
import { Button, Field, Segments, Time } from "../ui/controls";
import { Confirm, openDialog } from "../ui/dialog";
import { useAction, useLoad } from "../ui/hooks";
import { Page, Row, Section } from "../ui/layout";
import { Await, Failure, Notice } from "../ui/states";
import { WithFactor } from "./factor";
import { signInMethods } from "./signin";

const themes = [
  ["system", "System"],
  ["light", "Light"],
  ["dark", "Dark"],
] as const;

export function Settings() {
  return (
    <Page title="Settings">
      <Notifications />
      <Factors />
      <Devices />
      <Section title="Display">
        <div class="card stack">
          <Segments label="Theme" value={theme.value} options={themes} onChange={(next) => (theme.value = next)} />
          <label class="choice">
            <input type="checkbox" checked={screenReader.value} onChange={() => (screenReader.value = !screenReader.value)} />
            Announce terminal output to a screen reader
          </label>
        </div>
      </Section>
      <p class="hint">
        Signed in as {me.value?.user} ({me.value?.role}) · Farhand {me.value?.version} · <a href="licenses.txt">Licences</a>
      </p>
    </Page>
  );
}

function Notifications() {
  const loaded = useLoad(pushState);
  const action = useAction();
  const change = (work: () => Promise<void>) => action.run(() => work().finally(loaded.reload));
  const test = async (target: string) => {
    const { error } = await post<Target>(path`notify/${target}/test`);
    if (error) throw new Error(error);
    toast("Sent");
  };
  const current = loaded.value;
  const testButton = current?.is === "on" && (
    <Button kind="quiet" onClick={() => change(() => test(current.target))}>
      Send a test
    </Button>
  );
  return (
    <Section title="Notifications" action={testButton}>
      <Await loaded={loaded}>
        {(state) =>
          state.is === "impossible" ? (
            <Notice icon="bell">{state.why}</Notice>
          ) : (
            <ul class="list">
              <Row icon="bell" tone={state.is === "on" ? "good" : undefined} title="On this device" detail="Approvals, plans and finished turns">
                <Button kind={state.is === "on" ? undefined : "primary"} busy={action.busy} onClick={() => change(state.is === "on" ? () => disablePush(state.target) : enablePush)}>
                  {state.is === "on" ? "Turn off" : "Turn on"}
                </Button>
              </Row>
            </ul>
          )
        }
      </Await>
      <Failure error={action.error} />
    </Section>
  );
}

function lastUse({ created_at: created, last_used_at: used }: Device | Passkey) {
  return (
    <>
      {used ? "Last used" : "Added"} <Time at={used ?? created} />
    </>
  );
}

const allPasskeys = () => list<Passkey>("passkeys");

function Factors() {
  const loaded = useLoad(allPasskeys);
  const methods = useLoad(signInMethods).value;
  const obstacle = methods && passkeyObstacle(methods.passkeys);
  const changed = () => refreshAccount().then(loaded.reload);
  const removal = ({ id, name }: Passkey) => (
    <WithFactor title="Remove this passkey?" verb="Remove" work={(factor) => remove(path`passkeys/${id}`, factor).then(changed)}>
      <p>{oneLine(name)} will no longer sign you in or approve plans.</p>
    </WithFactor>
  );
  const add = methods && !obstacle && (
    <Button kind="quiet" icon="plus" onClick={() => openDialog(<AddPasskey added={changed} />)}>
      Add a passkey
    </Button>
  );
  return (
    <Section title="Passkeys and codes" action={add}>
      {obstacle && <Notice icon="key">{obstacle}</Notice>}
      <Await loaded={loaded}>
        {(passkeys) => (
          <ul class="list">
            {passkeys.length === 0 && <Row icon="key" title="No passkey yet" detail="One signs you in without a link, and approves plans" />}
            {passkeys.map((passkey) => (
              <Row key={passkey.id} icon="key" tone="good" title={oneLine(passkey.name)} detail={lastUse(passkey)}>
                <Button onClick={() => openDialog(removal(passkey))}>Remove</Button>
              </Row>
            ))}
            <Row
              icon="shield"
              tone={me.value?.totp ? "good" : undefined}
              title="Authenticator app"
              detail={me.value?.totp ? "Its codes approve plans" : <>Set one up with <code>farhand mfa enroll</code></>}
            />
          </ul>
        )}
      </Await>
    </Section>
  );
}

function AddPasskey({ added }: { added: () => Promise<void> }) {
  const [name, setName] = useState("");
  const hasFactor = me.value?.totp || me.value?.passkey;
  return (
    <WithFactor optional title="Add a passkey" verb={hasFactor ? "Confirm" : "Create the passkey"} work={(factor) => registerPasskey(name.trim() || "Passkey", factor).then(added)}>
      <Field label="Name" placeholder="Phone" value={name} onInput={setName} />
      {hasFactor && <p class="hint">First confirm that it is you, with a factor that you have already.</p>}
    </WithFactor>
  );
}

const allDevices = async () => (await list<Device>("devices")).toSorted((a, b) => Number(b.current) - Number(a.current));

function Devices() {
  const loaded = useLoad(allDevices);
  const confirmation = ({ id, name, current }: Device) => (
    <Confirm title="Sign out?" verb="Sign out" work={current ? signOut : () => remove(path`devices/${id}`).then(loaded.reload)}>
      <p>{current ? "This browser" : oneLine(name)} will need a passkey or a new link to get back in. Sessions keep running.</p>
    </Confirm>
  );
  return (
    <Section title="Devices">
      <Await loaded={loaded}>
        {(devices) => (
          <ul class="list">
            {devices.map((device) => (
              <Row
                key={device.id}
                icon={/iphone|android/i.test(device.name) ? "phone" : "machine"}
                tone={device.current ? "good" : undefined}
                title={oneLine(device.name)}
                detail={device.current ? "This device" : lastUse(device)}
              >
                <Button icon="signOut" onClick={() => openDialog(confirmation(device))}>
                  Sign out
                </Button>
              </Row>
            ))}
          </ul>
        )}
      </Await>
    </Section>
  );
}
