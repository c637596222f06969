import { get, path, post, remove } from "../api/http";
import { fromBase64url } from "../api/passkeys";
import type { Target } from "../api/types";
import { me } from "./account";
import { load, save } from "./storage";

interface Subscribed {
  /** The relay drops a subscription when its sign-in ends. */
  credential?: string;
  target: string;
}

interface TrustedTypes {
  createPolicy(name: string, rules: { createScriptURL(): string }): { createScriptURL(input: string): string };
}

let worker: Promise<ServiceWorkerRegistration | undefined> = Promise.resolve(undefined);

/** Starts the service worker, where the browser trusts this address. */
export function startWorker() {
  if (!("serviceWorker" in navigator)) return;
  const { trustedTypes } = window as { trustedTypes?: TrustedTypes };
  const script = trustedTypes?.createPolicy("service-worker", { createScriptURL: () => "sw.js" }).createScriptURL("") ?? "sw.js";
  worker = navigator.serviceWorker.register(script).then(
    () => navigator.serviceWorker.ready,
    () => undefined,
  );
  navigator.serviceWorker.onmessage = ({ data }: MessageEvent<{ navigate: string }>) => (location.hash = data.navigate);
}

export type PushState = { is: "off" } | { is: "on"; target: string } | { is: "impossible"; why: string };

export async function pushState(): Promise<PushState> {
  const registration = await worker;
  const impossible = (why: string) => ({ is: "impossible", why }) as const;
  if (!registration) return impossible("Notifications need a trusted certificate or localhost, and a window that is not private.");
  if (!("PushManager" in window)) return impossible("This browser has no push here. On an iPhone, choose Share, then Add to Home Screen, and open Farhand from there.");
  if (Notification.permission === "denied") return impossible("Notifications are blocked for this site. Allow them in the browser's settings.");
  const subscribed = load<Subscribed>("push");
  const on = subscribed && subscribed.credential === me.value?.credential && (await registration.pushManager.getSubscription());
  return on ? { is: "on", target: subscribed.target } : { is: "off" };
}

export async function enablePush() {
  // First, since Safari asks only in direct answer to a tap.
  if ((await Notification.requestPermission()) !== "granted") throw new Error("The browser was not allowed to show notifications.");
  const { pushManager } = await navigator.serviceWorker.ready;
  const { key } = await get<{ key: string }>("notify/push-key");
  await (await pushManager.getSubscription())?.unsubscribe(); // it may be bound to another key
  const subscription = await pushManager.subscribe({ userVisibleOnly: true, applicationServerKey: fromBase64url(key) });
  const { id } = await post<Target>("notify", { url: subscription.endpoint, keys: subscription.toJSON().keys });
  save("push", { credential: me.value?.credential, target: id } satisfies Subscribed);
}

export async function disablePush(target: string) {
  await (await (await worker)?.pushManager.getSubscription())?.unsubscribe();
  save("push", undefined);
  await remove(path`notify/${target}`);
}
