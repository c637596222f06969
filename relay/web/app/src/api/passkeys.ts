// WebAuthn ceremonies. The relay's JSON holds bytes as base64url, and the
// browsers' own conversions are too new to rely on.
import { post } from "./http";
import type { Factor, PasskeyAnswer } from "./types";

interface Challenge {
  ceremony: string;
  options: {
    publicKey: {
      challenge: string;
      user?: { id: string };
      allowCredentials?: { id: string }[];
      excludeCredentials?: { id: string }[];
    };
  };
}

export function fromBase64url(text: string): Uint8Array<ArrayBuffer> {
  return Uint8Array.from(atob(text.replaceAll("-", "+").replaceAll("_", "/")), (char) => char.charCodeAt(0));
}

export function toBase64url(bytes: ArrayBuffer): string {
  const binary = String.fromCharCode(...new Uint8Array(bytes));
  return btoa(binary).replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "");
}

/** Why passkeys cannot work on this page, if they cannot. */
export function passkeyObstacle(relayOffersThem: boolean): string | undefined {
  if (!isSecureContext) return "Passkeys need a trusted certificate or localhost, and this address has neither.";
  if (!relayOffersThem || /^[\d.]+$|^\[/.test(location.hostname)) {
    return "Passkeys need a host name with a trusted certificate, or localhost. They do not work at an IP address.";
  }
  return "PublicKeyCredential" in window ? undefined : "This browser has no passkeys.";
}

export async function registerPasskey(name: string, factor: Factor) {
  const answer = await perform("create", await post<Challenge>("passkeys/begin", factor));
  await post("passkeys", { ...answer, name });
}

export async function signInWithPasskey() {
  await post("signin/passkey", await perform("get", await post<Challenge>("signin/passkey/begin")));
}

export async function passkeyFactor(): Promise<Factor> {
  return { passkey: await perform("get", await post<Challenge>("passkeys/challenge")) };
}

async function perform(verb: "create" | "get", { ceremony, options }: Challenge): Promise<PasskeyAnswer> {
  const withBytes = <T extends { id: string }>(holder: T) => ({ ...holder, id: fromBase64url(holder.id) });
  const { challenge, user, allowCredentials, excludeCredentials } = options.publicKey;
  const publicKey = {
    ...options.publicKey,
    challenge: fromBase64url(challenge),
    user: user && withBytes(user),
    allowCredentials: allowCredentials?.map(withBytes),
    excludeCredentials: excludeCredentials?.map(withBytes),
  };
  const request = { publicKey } as unknown as CredentialCreationOptions & CredentialRequestOptions;
  const credential = await navigator.credentials[verb](request).catch(explain);
  return { ceremony, credential: describe(credential as PublicKeyCredential) };
}

function explain(error: Error): never {
  if (error.name === "InvalidStateError") throw new Error("This device already has a passkey for you.");
  if (error.name === "SecurityError" || /certificate/i.test(error.message)) {
    throw new Error("Passkeys need a trusted certificate or localhost, and the relay's own address.");
  }
  throw error.name === "NotAllowedError" ? new Error("The passkey was not given: its prompt was closed or timed out.") : error;
}

function describe(credential: PublicKeyCredential) {
  const { id, type, authenticatorAttachment, response } = credential;
  const parts = response as Partial<AuthenticatorAttestationResponse & AuthenticatorAssertionResponse>;
  const names = ["clientDataJSON", "attestationObject", "authenticatorData", "signature", "userHandle"] as const;
  const encoded = names.flatMap((name) => (parts[name] ? [[name, toBase64url(parts[name])]] : []));
  return {
    id,
    rawId: id,
    type,
    authenticatorAttachment,
    clientExtensionResults: credential.getClientExtensionResults(),
    response: { ...Object.fromEntries(encoded), transports: parts.getTransports?.() },
  };
}
