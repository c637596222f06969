import type { ComponentChildren } from "preact";
import { useId } from "preact/hooks";
import type { Tone } from "./controls";
import { useTitle } from "./hooks";
import { Icon, type IconName } from "./icon";

interface PageProps {
  title: string;
  /** Where the arrow before the title leads. */
  back?: string;
  actions?: ComponentChildren;
  children: ComponentChildren;
}

export function Page({ title, back, actions, children }: PageProps) {
  useTitle(title);
  return (
    <div class="scroller">
      <div class="page">
        <header>
          {back && <BackLink to={back} />}
          <h1>{title}</h1>
          {actions}
        </header>
        {children}
      </div>
    </div>
  );
}

export function BackLink({ to }: { to: string }) {
  return (
    <a class="button quiet square back" href={to} aria-label="Back">
      <Icon name="back" />
    </a>
  );
}

export function Section({ title, action, children }: { title: string; action?: ComponentChildren; children: ComponentChildren }) {
  const id = useId();
  return (
    <section class="section" aria-labelledby={id}>
      <header>
        <h2 id={id}>{title}</h2>
        {action}
      </header>
      {children}
    </section>
  );
}

interface RowProps {
  icon: IconName;
  tone?: Tone;
  title: string;
  detail?: ComponentChildren;
  href?: string;
  onClick?: () => void;
  children?: ComponentChildren;
}

/** An item of a `ul.list`. With href or onClick the whole row is the target. */
export function Row({ icon, tone, title, detail, href, onClick, children }: RowProps) {
  return (
    <li class="row">
      <span class={`tile ${tone ?? ""}`}>
        <Icon name={icon} />
      </span>
      <div class="row-text">
        {href ? (
          <a class="row-title" href={href}>
            {title}
          </a>
        ) : onClick ? (
          <button class="row-title" type="button" onClick={onClick}>
            {title}
          </button>
        ) : (
          <span class="row-title">{title}</span>
        )}
        {detail && <div class="meta">{detail}</div>}
      </div>
      {children}
    </li>
  );
}

/** Short facts in one line, with a dot between them. Empty ones are left out. */
export function Facts({ of }: { of: ComponentChildren[] }) {
  return (
    <>
      {of.filter(Boolean).map((fact, i) => (
        <span key={i} class="fact">
          <bdi>{fact}</bdi>
        </span>
      ))}
    </>
  );
}
