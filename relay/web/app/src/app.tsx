import type { ComponentChildren } from "preact";
import { useEffect, useErrorBoundary, useRef } from "preact/hooks";
import { href, route } from "./router";
import { canOperate, isAdmin, me } from "./state/account";
import { connection } from "./state/live";
import { Button } from "./ui/controls";
import { dialog } from "./ui/dialog";
import { messageOf } from "./ui/hooks";
import { Icon } from "./ui/icon";
import { Page } from "./ui/layout";
import { Empty, Toasts } from "./ui/states";
import { ApprovalPage } from "./views/approval";
import { Audit } from "./views/audit";
import { History, Home } from "./views/home";
import { MachinePage } from "./views/machine";
import { Navigation } from "./views/navigation";
import { ProposalPage, Proposals } from "./views/proposals";
import { SessionPage } from "./views/session";
import { Settings } from "./views/settings";
import { Connecting, Redeem, SignIn } from "./views/signin";

export function App() {
  return (
    <>
      <Screen />
      {/* A dialog covers all else, so it shows the toasts itself. */}
      {(me.value && dialog.value) || <Toasts />}
    </>
  );
}

function Screen() {
  const [page = "", id] = route.value.path;
  if ((page === "login" || page === "share") && id) return <Redeem key={id} kind={page} secret={id} />;
  if (me.value === undefined) return <Connecting />;
  if (me.value === null) return <SignIn />;
  if (me.value.share) {
    return (
      <Frame place="shared" immersive>
        <SessionPage id={me.value.share.session} />
      </Frame>
    );
  }
  return (
    <Frame place={`${page}/${id}`} immersive={page === "sessions" && !!id}>
      {pageAt(page, id)}
    </Frame>
  );
}

function pageAt(page: string, id?: string): ComponentChildren {
  if (page === "" || page === "signin") return <Home />;
  if (page === "sessions") return id ? <SessionPage id={id} /> : <History />;
  if (page === "approvals") return id ? <ApprovalPage id={id} /> : <Home />;
  if (page === "settings") return <Settings />;
  if (page === "machines" && id && canOperate.value) return <MachinePage name={id} />;
  if (page === "proposals" && isAdmin.value) return id ? <ProposalPage id={id} /> : <Proposals />;
  if (page === "audit" && isAdmin.value) return <Audit />;
  return (
    <Page title="Not found" back={href()}>
      <Empty icon="alert" title="There is no such page">
        <p>The link may be wrong, or the page may be for another role than yours.</p>
      </Empty>
    </Page>
  );
}

/** An immersive page has a phone's whole screen, and shows the state of its own link. */
function Frame({ place, immersive, children }: { place: string; immersive: boolean; children: ComponentChildren }) {
  const main = useRef<HTMLElement>(null);
  // A screen reader goes on at the new page, as it would after a real load.
  useEffect(() => {
    if (!main.current?.contains(document.activeElement)) main.current?.focus();
  }, [place]);
  return (
    <div class={`frame ${immersive ? "immersive" : ""}`}>
      <button type="button" class="button skip" onClick={() => main.current?.focus()}>
        Skip to content
      </button>
      {!me.value?.share && <Navigation />}
      <main ref={main} tabIndex={-1}>
        {connection.value === "offline" && !immersive && (
          <div class="banner warn" role="status">
            <Icon name="offline" />
            Offline. This may be out of date. Reconnecting…
          </div>
        )}
        <Guard key={place}>{children}</Guard>
      </main>
    </div>
  );
}

// A page that fails on what a machine sent must not take the console with it.
function Guard({ children }: { children: ComponentChildren }) {
  const [error] = useErrorBoundary();
  if (!error) return <>{children}</>;
  return (
    <Page title="Error" back={href()}>
      <Empty icon="alert" title="This page could not be drawn">
        <p>{messageOf(error)}</p>
        <Button onClick={() => location.reload()}>Reload</Button>
      </Empty>
    </Page>
  );
}
