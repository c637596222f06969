import type { ComponentChildren } from "preact";
import { useCallback } from "preact/hooks";
import { ApiError } from "../api/error";
import { endpoint, get, post } from "../api/http";
import { passkeyObstacle, signInWithPasskey } from "../api/passkeys";
import type { Share, SignInMethods } from "../api/types";
import { href, replace, route } from "../router";
import { accountError, refreshAccount } from "../state/account";
import { Code } from "../ui/code";
import { Button } from "../ui/controls";
import { useAction, useLoad, useTitle } from "../ui/hooks";
import { Icon } from "../ui/icon";
import { Failure, Notice } from "../ui/states";

export const signInMethods = () => get<SignInMethods>("signin");

function Door({ title, subtitle, children }: { title: string; subtitle?: string; children?: ComponentChildren }) {
  useTitle(title);
  return (
    <main class="door">
      <div class="stack">
        <header>
          <img src="icon.svg" alt="" width={52} height={52} />
          <h1>{title}</h1>
          {subtitle && <p>{subtitle}</p>}
        </header>
        {children}
      </div>
    </main>
  );
}

function Wait() {
  return (
    <main class="door">
      <span class="spinner" role="status" aria-label="Loading" />
    </main>
  );
}

export function Connecting() {
  if (!accountError.value) return <Wait />;
  return (
    <Door title="The relay cannot be reached" subtitle="Your sessions carry on without it. This page keeps trying.">
      <Button onClick={() => void refreshAccount()}>Try now</Button>
    </Door>
  );
}

// The address is anybody's to write, so it only picks among these.
const ssoFailures = new Map([
  ["denied", "Your identity provider did not let you in."],
  ["expired", "Single sign-on took too long, or began in another browser. Try again."],
  ["no_role", "Single sign-on knows you, but this relay gives your account no role. Ask its admin."],
  ["name", "Your name is taken on this relay, or is not one that it can use. Ask its admin."],
]);

export function SignIn() {
  const methods = useLoad(signInMethods).value;
  const passkey = useAction();
  const obstacle = methods && passkeyObstacle(methods.passkeys);
  const ssoFailure = route.value.query.get("error");
  return (
    <Door title="Sign in to Farhand" subtitle="Your machines, from anywhere.">
      <div class="card stack">
        {ssoFailure && <Notice tone="bad">{ssoFailures.get(ssoFailure) ?? "Single sign-on did not finish. Try again."}</Notice>}
        <Failure error={passkey.error} />
        {methods?.sso && (
          <a class="button primary" href={endpoint("signin/sso")}>
            <Icon name="shield" />
            Continue with single sign-on
          </a>
        )}
        {methods && !obstacle && (
          <Button kind={methods.sso ? undefined : "primary"} icon="key" busy={passkey.busy} onClick={() => passkey.run(() => signInWithPasskey().then(refreshAccount))}>
            Sign in with a passkey
          </Button>
        )}
        <div class="stack tight">
          <p class="hint">For a one-time link and its QR code, run this where you are logged in:</p>
          <Code text="farhand web" copyable />
        </div>
        {obstacle && <Notice icon="key">{obstacle}</Notice>}
      </div>
    </Door>
  );
}

/** Trades the secret of a link for a cookie, and takes the secret out of the history. */
export function Redeem({ kind, secret }: { kind: "login" | "share"; secret: string }) {
  const { error, reload } = useLoad(
    useCallback(async () => {
      const answer = await post<Share>(kind === "login" ? "signin/link" : "signin/share", { secret });
      await refreshAccount();
      replace(...(kind === "share" ? ["sessions", answer.session] : []));
    }, [kind, secret]),
  );
  if (!error) return <Wait />;
  const advice = kind === "login" ? "A sign-in link works once. Run farhand web for a new one." : "Ask whoever shared it for a new one.";
  const temporary = error instanceof ApiError && error.temporary;
  return (
    <Door title="This link did not work" subtitle={temporary || (error instanceof ApiError && error.hint) ? undefined : advice}>
      <Failure error={error} />
      {temporary && <Button onClick={reload}>Try again</Button>}
      <a class="button" href={href()}>
        Go to the console
      </a>
    </Door>
  );
}
