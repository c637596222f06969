import { useCallback, useState } from "preact/hooks";
import { list } from "../api/http";
import type { AuditEvent } from "../api/types";
import { href } from "../router";
import { oneLine } from "../text/visible";
import { Badge, Button, Field, Form } from "../ui/controls";
import { useLoad } from "../ui/hooks";
import { Page } from "../ui/layout";
import { Await, Empty } from "../ui/states";

const pageSize = 100;
const noFilter = { user: "", machine: "", action: "", refused: "" };

export function Audit() {
  const [draft, setDraft] = useState(noFilter);
  const [filter, setFilter] = useState(noFilter);
  /** The id before which each page after the first begins. */
  const [pages, setPages] = useState<string[]>([]);
  const before = pages.at(-1) ?? "";
  const loaded = useLoad(
    useCallback(() => {
      const given = Object.entries({ ...filter, before, limit: String(pageSize) }).filter(([, value]) => value);
      return list<AuditEvent>(`audit?${new URLSearchParams(given)}`);
    }, [filter, before]),
  );
  const apply = (next: typeof noFilter) => {
    setDraft(next);
    setFilter({ ...next });
    setPages([]);
  };
  const field = (label: string, key: keyof typeof noFilter) => <Field label={label} placeholder="Any" value={draft[key]} onInput={(value) => setDraft({ ...draft, [key]: value.trim() })} />;
  return (
    <Page title="Audit">
      <Form onSubmit={() => apply(draft)}>
        <div class="fields filters">
          {field("User", "user")}
          {field("Machine", "machine")}
          {field("Action", "action")}
          <label class="choice">
            <input type="checkbox" checked={!!draft.refused} onChange={() => apply({ ...draft, refused: draft.refused ? "" : "true" })} />
            Refused
          </label>
          <Button submit>Filter</Button>
        </div>
      </Form>
      <div class="section">
        <Await loaded={loaded}>
          {(events) => (
            <>
              {events.length > 0 ? <Events of={events} /> : <Empty icon="audit" title="No events match" />}
              <div class="actions">
                {pages.length > 0 && <Button onClick={() => setPages(pages.slice(0, -1))}>Newer</Button>}
                {events.length === pageSize && <Button onClick={() => setPages([...pages, events.at(-1)?.id ?? ""])}>Older</Button>}
              </div>
            </>
          )}
        </Await>
      </div>
    </Page>
  );
}

const timeFormat = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric", hour: "2-digit", minute: "2-digit", second: "2-digit", hourCycle: "h23" });

function Events({ of }: { of: AuditEvent[] }) {
  return (
    <div class="card table audit">
      <table>
        <thead>
          <tr>
            {["Time", "User", "Action", "Where", "Detail"].map((name) => (
              <th key={name}>{name}</th>
            ))}
          </tr>
        </thead>
        <tbody>
          {of.map(({ id, time, user, address, action, refused, machine, session, detail }) => (
            <tr key={id}>
              <td class="meta">
                <time dateTime={time} title={time}>
                  {timeFormat.format(new Date(time))}
                </time>
              </td>
              <td title={address}>{oneLine(user || address || "")}</td>
              <td>{refused ? <Badge tone="bad">{oneLine(action)} refused</Badge> : <b>{oneLine(action)}</b>}</td>
              <td>{session ? <a href={href("sessions", session)}>{oneLine(machine || "session")}</a> : oneLine(machine ?? "")}</td>
              <td class="meta">{oneLine(detail ?? "")}</td>
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}
