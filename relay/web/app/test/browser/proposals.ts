import assert from "node:assert/strict";
import { button, desktop, farhand, farhandWith, inspect, open, phone, scenario, sees, signedIn } from "./world";

scenario("a passkey signs in, and approves the second version of a plan", async () => {
  const page = await signedIn(desktop);
  const devtools = await page.context().newCDPSession(page);
  await devtools.send("WebAuthn.enable");
  await devtools.send("WebAuthn.addVirtualAuthenticator", {
    options: { protocol: "ctap2", transport: "internal", hasResidentKey: true, hasUserVerification: true, isUserVerified: true },
  });
  const id = await farhandWith("<h1>Tidy up</h1>", "proposal", "submit", "laptop");

  await page.getByRole("link", { name: "Settings" }).click();
  await button(page, "Add a passkey").click();
  await page.getByLabel("Name").fill("Virtual");
  await button(page, "Create the passkey").click();
  await page.getByRole("listitem").filter({ hasText: "Virtual" }).waitFor();
  await inspect(page, "settings");
  await page.getByRole("region", { name: "Devices" }).getByRole("listitem").filter({ hasText: "This device" }).getByRole("button").click();
  await page.getByRole("dialog").getByRole("button", { name: "Sign out" }).click();
  await button(page, "Sign in with a passkey").click();

  await page.getByRole("link", { name: "Home" }).click();
  await page.getByRole("region", { name: "Waiting for you" }).getByRole("link", { name: "mock reply" }).click();
  await page.getByText("What alice wrote").click();
  await sees(page, "<h1>Tidy up</h1>");
  await button(page, "Ask for a change").click();
  await page.getByLabel("What should be different?").fill("@@say Rename the notes\\n\\@@say all done");
  await button(page, "Send").click();
  await page.getByRole("region", { name: "Version 2" }).locator("ins", { hasText: "@@say all done" }).waitFor();
  await page.getByRole("region", { name: "Version 1" }).locator("del", { hasText: "mock reply" }).waitFor();
  await inspect(page, "proposal");
  await page.setViewportSize(phone.viewport);
  await inspect(page, "proposal");

  await button(page, "Approve").click();
  await inspect(page, "approve-plan");
  await button(page, "Approve with a passkey").click();
  await sees(page, /^Done$/);
  await page.getByRole("link", { name: "Open the session" }).click();
  await page.locator(".markdown", { hasText: "all done" }).waitFor();
  assert.equal((JSON.parse(await farhand("proposal", "show", "--json", id)) as { version: number }).version, 2);

  await open(page, "proposals", await farhandWith("@@hang", "proposal", "submit", "laptop"));
  await button(page, "Reject").click();
  await page.getByRole("dialog").getByRole("button", { name: "Reject" }).click();
  await sees(page, /^Rejected$/);
  await open(page, "proposals");
  await inspect(page, "proposals");
});
