// A browser's push service is its maker's, so a server on loopback stands in
// for it: it decrypts what the relay sends, and hands that to the real worker.
import { createDecipheriv, createECDH, hkdfSync, randomBytes } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { buffer } from "node:stream/consumers";
import { button, eventually, farhand, inspect, open, phone, scenario, sees, signedIn, world } from "./world";

const receiver = createECDH("prime256v1");
const publicKey = receiver.generateKeys();
const auth = randomBytes(16);

/** Opens a message of RFC 8291. */
function decrypt(message: Buffer): string {
  const derive = (key: Buffer, salt: Buffer, info: Buffer | string, length: number) => Buffer.from(hkdfSync("sha256", key, salt, info, length));
  const [salt, sender, sealed] = [message.subarray(0, 16), message.subarray(21, 86), message.subarray(86)];
  const secret = derive(receiver.computeSecret(sender), auth, Buffer.concat([Buffer.from("WebPush: info\0"), publicKey, sender]), 32);
  const cipher = createDecipheriv("aes-128-gcm", derive(secret, salt, "Content-Encoding: aes128gcm\0", 16), derive(secret, salt, "Content-Encoding: nonce\0", 12));
  cipher.setAuthTag(sealed.subarray(-16));
  const padded = Buffer.concat([cipher.update(sealed.subarray(0, -16)), cipher.final()]);
  return padded.subarray(0, padded.lastIndexOf(2)).toString();
}

scenario("a waiting approval is pushed, and a tap on it opens the card", async () => {
  const pushed: string[] = [];
  const service = createServer(async (request, response) => {
    pushed.push(decrypt(await buffer(request)));
    response.writeHead(201, { Connection: "close" }).end();
  });
  await once(service.listen(0, "127.0.0.1").unref(), "listening");

  const page = await signedIn(phone);
  await page.context().grantPermissions(["notifications"]);
  await page.evaluate(
    ({ endpoint, keys }) => {
      let current: PushSubscription | null = null;
      PushManager.prototype.getSubscription = async () => current;
      PushManager.prototype.subscribe = async () => (current = { endpoint, toJSON: () => ({ keys }), unsubscribe: async () => true } as unknown as PushSubscription);
    },
    { endpoint: `http://127.0.0.1:${(service.address() as AddressInfo).port}/`, keys: { p256dh: publicKey.toString("base64url"), auth: auth.toString("base64url") } },
  );
  await open(page, "settings");
  await button(page, "Turn on").click();
  await button(page, "Turn off").waitFor();
  await inspect(page, "settings");

  const id = await farhand("run", "-d", "--grant", "deploy", "laptop", "true");
  const message = () => pushed.find((text) => text.includes(id));
  await eventually("the push message", message);

  const devtools = await page.context().newCDPSession(page);
  let registrationId = "";
  devtools.on("ServiceWorker.workerRegistrationUpdated", ({ registrations }) => (registrationId ||= registrations[0]?.registrationId ?? ""));
  await devtools.send("ServiceWorker.enable");
  await eventually("the worker's registration", () => registrationId);
  const worker = page.context().serviceWorkers()[0] ?? (await page.context().waitForEvent("serviceworker"));
  // The browser may drop a notification that it has not drawn yet, so it is pushed until one is there to tap.
  await eventually("a notification to tap", async () => {
    const tapped = await worker.evaluate(`registration.getNotifications().then(([notification]) =>
      notification && dispatchEvent(new NotificationEvent("notificationclick", { notification })))`);
    if (!tapped) await devtools.send("ServiceWorker.deliverPushMessage", { origin: new URL(world.url).origin, registrationId, data: message() ?? "" });
    return tapped;
  });
  await page.getByRole("heading", { name: "Approval", exact: true }).waitFor();
  await button(page, "Deny…").click();
  await inspect(page, "approval");
  await button(page, "Deny").click();
  await sees(page, "Denied by alice");
});
