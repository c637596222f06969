import assert from "node:assert/strict";
import { button, control, desktop, eventually, farhand, inspect, open, phone, scenario, sees, signedIn, visitor, world } from "./world";

scenario("a link signs in once, a device is signed out, and single sign-on lets a viewer in", async () => {
  const link = await farhand("web");
  const first = await visitor({ ...phone, userAgent: "Mozilla/5.0 (Linux; Android 15) Chrome/140.0 Mobile" });
  await first.goto(link);
  await first.getByRole("link", { name: "laptop" }).waitFor();
  assert.equal(first.url(), `${world.url}#/`);
  assert.deepEqual((await first.context().cookies()).map(({ httpOnly, sameSite }) => ({ httpOnly, sameSite })), [{ httpOnly: true, sameSite: "Strict" }]);
  const fetched = await first.evaluate(() => (performance.getEntries() as PerformanceResourceTiming[]).reduce((sum, entry) => sum + (entry.encodedBodySize ?? 0), 0));
  assert.ok(fetched > 0 && fetched < 150_000, `the first screen took ${fetched} bytes`);
  await inspect(first, "home-empty");

  const second = await visitor(desktop);
  await second.goto(link);
  await sees(second, "This link did not work");
  await inspect(second, "link-used");
  await second.goto(await farhand("web"));
  await second.getByRole("link", { name: "Settings" }).click();
  await second.getByRole("region", { name: "Devices" }).getByRole("listitem").filter({ hasText: "Android" }).getByRole("button").click();
  await second.getByRole("dialog").getByRole("button", { name: "Sign out" }).click();
  await sees(first, "Sign in to Farhand");
  await first.getByRole("link", { name: "single sign-on" }).waitFor();
  await inspect(first, "sign-in");

  await first.getByRole("link", { name: "single sign-on" }).click();
  await sees(first, "Sessions that are shared with you show here");
  assert.deepEqual(await first.getByRole("navigation").getByRole("link").allInnerTexts(), ["Home", "History", "Settings"]);
});

scenario("the page cannot make markup of a string, or reach another origin", async () => {
  const page = await (await visitor(desktop)).context().newPage(); // one whose violations are no fault
  await page.goto(world.url);
  await assert.rejects(page.evaluate(() => void (document.body.innerHTML = "<b>bold</b>")), /TrustedHTML/);
  await assert.rejects(page.evaluate((address) => fetch(address, { mode: "no-cors" }).then(String), `${world.control}/mend`), /Failed to fetch/);
});

scenario("home follows the relay through an outage, and enrolls a machine", async () => {
  const page = await signedIn(desktop);
  await control("cut");
  await sees(page, "Offline. This may be out of date");
  await inspect(page, "home-offline");
  const id = await farhand("run", "-d", "--name", "while-away", "laptop", "sleep", "600");
  await control("mend");
  const row = page.getByRole("region", { name: "Sessions" }).getByRole("link", { name: "while-away" });
  await row.waitFor();
  await farhand("kill", id);
  await row.waitFor({ state: "detached" });

  await button(page, "Add a machine").click();
  await page.getByLabel("Name").fill("not a name");
  await button(page, "Get the command").click();
  await page.getByRole("alert").waitFor();
  await page.getByLabel("Name").fill("server");
  await page.keyboard.press("Enter");
  await sees(page, /^FARHAND_ENROLL_TOKEN=fhe_\S+ farhand-runner enroll/);
  await inspect(page, "enroll");
  await page.keyboard.press("Escape");

  await page.getByRole("link", { name: "laptop" }).click();
  await sees(page, "bubblewrap");
  await inspect(page, "machine");
});

scenario("a grant is approved from home, and the audit log says by whom", async () => {
  const page = await signedIn(phone);
  const id = await farhand("run", "-d", "--grant", "deploy", "laptop", "echo", "safe\u202eelif", "<b>bold</b>");
  await sees(page, "echo 'safe\\u202eelif' '<b>bold</b>'");
  await inspect(page, "home-grant");
  await button(page, "Allow").click();
  await sees(page, "Nothing is waiting for you");
  await farhand("wait", id);
  await open(page, "approvals", id);
  await sees(page, "Allowed by alice");

  await page.getByRole("link", { name: "History" }).click();
  await sees(page, "<b>bold</b>");
  await inspect(page, "history");

  await eventually("the audit log", async () => (await farhand("audit", "--json", "--action", "approve")).includes(id));
  await page.getByRole("link", { name: "Audit" }).click();
  await page.getByRole("table").waitFor();
  await inspect(page, "audit");
  await page.getByLabel("Action").fill("approve");
  await button(page, "Filter").click();
  await page.getByRole("cell", { name: "enroll", exact: true }).waitFor({ state: "detached" });
  await page.getByRole("row").filter({ hasText: "alice" }).filter({ hasText: "deploy" }).first().waitFor();
});
