import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import { passkeyFactor, passkeyObstacle } from "../api/passkeys";
import type { Factor } from "../api/types";
import { href } from "../router";
import { me } from "../state/account";
import { Button, Field, Form } from "../ui/controls";
import { Dialog, closeDialog } from "../ui/dialog";
import { useAction } from "../ui/hooks";
import { Failure, Notice } from "../ui/states";

interface Props {
  title: string;
  verb: string;
  /** Without this, a user who has no second factor is told to get one. */
  optional?: boolean;
  work: (factor: Factor) => Promise<unknown>;
  children: ComponentChildren;
}

/** A dialog that does one thing, for which the user proves to be present. */
export function WithFactor({ title, verb, optional, work, children }: Props) {
  const [code, setCode] = useState("");
  const action = useAction();
  const [{ totp, passkey }] = useState({ totp: me.value?.totp, passkey: me.value?.passkey });
  const obstacle = passkey ? passkeyObstacle(true) : undefined;
  const run = (factor: () => Promise<Factor> | Factor) => action.run(async () => work(await factor()).then(closeDialog));
  return (
    <Dialog title={title}>
      {children}
      <Failure error={action.error} />
      {obstacle && <Notice icon="key">{obstacle}</Notice>}
      {passkey && !obstacle && (
        <Button kind="primary" icon="key" busy={action.busy} onClick={() => run(passkeyFactor)}>
          {verb} with a passkey
        </Button>
      )}
      {totp && (
        <Form onSubmit={() => run(() => ({ code: code.replaceAll(" ", "") }))}>
          <Field kind="code" label="Code from your authenticator app" required value={code} onInput={setCode} />
          <Button submit kind={passkey && !obstacle ? undefined : "primary"} busy={action.busy}>
            {verb} with the code
          </Button>
        </Form>
      )}
      {!totp && !passkey && optional && (
        <Button kind="primary" busy={action.busy} onClick={() => run(() => ({}))}>
          {verb}
        </Button>
      )}
      {!totp && !passkey && !optional && (
        <Notice tone="warn" icon="key">
          <p>
            This needs a second factor. Add a passkey in <a href={href("settings")}>Settings</a>, or run <code>farhand mfa enroll</code>.
          </p>
        </Notice>
      )}
    </Dialog>
  );
}
