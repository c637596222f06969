import { computed, signal } from "@preact/signals";
import { hasCode } from "../api/error";
import { get, onUnauthorized, post } from "../api/http";
import { Retry } from "../api/retry";
import type { Me } from "../api/types";
import { keysUnder, save } from "./storage";

/** Who is signed in: null for nobody, undefined until the relay has said. */
export const me = signal<Me | null | undefined>(undefined);
/** Why the relay has not said. */
export const accountError = signal<unknown>(undefined);

export const isAdmin = computed(() => me.value?.role === "admin");
export const canOperate = computed(() => isAdmin.value || me.value?.role === "operator");
/** Changes only when another sign-in takes over this browser. */
export const credential = computed(() => me.value?.credential);

const retry = new Retry();
let latest = 0;

/** Asks the relay who this browser is, and keeps asking until there is an answer. */
export async function refreshAccount() {
  const asked = ++latest;
  retry.cancel();
  try {
    const answer = await get<Me>("me").catch((error: unknown) => (hasCode(error, "unauthorized") ? null : Promise.reject(error)));
    if (asked !== latest) return;
    retry.succeeded();
    me.value = answer;
  } catch (error) {
    accountError.value = error;
    retry.later(() => void refreshAccount());
  }
}

// A wrong second factor is refused with the same status, so ask before concluding.
onUnauthorized(() => void refreshAccount());

export async function signOut() {
  await post("signout");
  me.value = null;
  // What was typed here is not for the browser's next user.
  for (const key of [...keysUnder("prompt:"), ...keysUnder("draft:")]) save(key, undefined);
}
