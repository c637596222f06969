import { href, route } from "../router";
import { isAdmin, me } from "../state/account";
import { connection, proposals } from "../state/live";
import { Icon, type IconName } from "../ui/icon";
import { pendingApprovals } from "./approval";
import { iconOf, openSessions, standingOf, titleOf } from "./session-parts";

export function Navigation() {
  const [page = "", id] = route.value.path;
  const link = (to: string, icon: IconName, text: string, waiting = 0) => (
    <a href={href(to)} aria-current={page === to && !(to === "sessions" && id) ? "page" : undefined}>
      <Icon name={icon} />
      <span class="label">{text}</span>
      {waiting > 0 && (
        <span class="count">
          {waiting}
          <span class="sr-only"> waiting</span>
        </span>
      )}
    </a>
  );
  const live = connection.value === "live";
  return (
    <nav class="sidebar" aria-label="Console">
      <div class="brand">
        <img src="icon.svg" alt="" width={26} height={26} />
        Farhand
      </div>
      {link("", "home", "Home", pendingApprovals.value.length)}
      {link("sessions", "history", "History")}
      {isAdmin.value && link("proposals", "plan", "Proposals", proposals.value.filter(({ state }) => state === "planned").length)}
      {isAdmin.value && link("audit", "audit", "Audit")}
      {link("settings", "settings", "Settings")}
      {openSessions.value.length > 0 && (
        <div class="running">
          <h2>Running</h2>
          {openSessions.value.slice(0, 12).map((session) => (
            <a key={session.id} href={href("sessions", session.id)} aria-current={id === session.id ? "page" : undefined}>
              <Icon name={iconOf(session)} />
              <span class="label">{titleOf(session)}</span>
              <span class={`dot ${standingOf(session).tone}`} role="img" aria-label={standingOf(session).text} />
            </a>
          ))}
        </div>
      )}
      <footer>
        <span class={`dot ${live ? "good" : "warn"}`} role="img" aria-label={live ? "Connected" : "Not connected"} />
        <span class="label">
          {me.value?.user} · {me.value?.role}
        </span>
      </footer>
    </nav>
  );
}
