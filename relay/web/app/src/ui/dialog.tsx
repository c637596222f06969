import { signal } from "@preact/signals";
import type { ComponentChildren, VNode } from "preact";
import { useId, useLayoutEffect, useRef } from "preact/hooks";
import { Button, Form } from "./controls";
import { useAction } from "./hooks";
import { Icon, type IconName } from "./icon";
import { Failure, Toasts } from "./states";

/** The one open dialog. The app's frame draws it. */
export const dialog = signal<VNode | undefined>(undefined);

export function openDialog(content: VNode) {
  dialog.value = content;
}

export function closeDialog() {
  dialog.value = undefined;
}

addEventListener("hashchange", closeDialog);

/** A modal, which on a phone is a sheet within the thumb's reach. */
export function Dialog({ title, children }: { title: string; children: ComponentChildren }) {
  const element = useRef<HTMLDialogElement>(null);
  const titleId = useId();
  useLayoutEffect(() => {
    const modal = element.current;
    if (!modal) return;
    const opener = document.activeElement;
    modal.showModal();
    // Focusing a field on a touch screen would cover the sheet with the keyboard.
    const field = matchMedia("(pointer: fine)").matches && modal.querySelector<HTMLElement>("input:not([type=radio]), textarea, .menu button");
    (field || modal).focus();
    modal.addEventListener("close", closeDialog);
    modal.addEventListener("mousedown", (event) => event.target === modal && closeDialog());
    return () => {
      modal.removeEventListener("close", closeDialog);
      modal.close();
      if (opener instanceof HTMLElement) opener.focus();
    };
  }, []);
  return (
    <dialog ref={element} aria-labelledby={titleId} tabIndex={-1}>
      <div class="stack">
        <div class="title">
          <h2 id={titleId}>{title}</h2>
          <Button kind="quiet" icon="close" label="Close" onClick={closeDialog} />
        </div>
        {children}
      </div>
      <Toasts />
    </dialog>
  );
}

interface ConfirmProps {
  title: string;
  /** The button's text, such as "Remove". */
  verb: string;
  kind?: "primary" | "danger";
  work: () => Promise<unknown>;
  children: ComponentChildren;
}

/** A dialog that does one thing, and closes if that succeeds. */
export function Confirm({ title, verb, kind = "danger", work, children }: ConfirmProps) {
  const action = useAction();
  return (
    <Dialog title={title}>
      <Form onSubmit={() => action.run(() => work().then(closeDialog))}>
        {children}
        <Failure error={action.error} />
        <div class="actions">
          <Button onClick={closeDialog}>Cancel</Button>
          <Button submit kind={kind} busy={action.busy}>
            {verb}
          </Button>
        </div>
      </Form>
    </Dialog>
  );
}

export interface MenuItem {
  icon: IconName;
  text: string;
  danger?: boolean;
  choose: () => void;
}

export function Menu({ title, items }: { title: string; items: (MenuItem | false)[] }) {
  return (
    <Dialog title={title}>
      <div class="menu">
        {items.map(
          (item) =>
            item && (
              <button
                key={item.text}
                type="button"
                class={item.danger ? "danger" : ""}
                onClick={() => {
                  closeDialog();
                  item.choose();
                }}
              >
                <Icon name={item.icon} />
                {item.text}
              </button>
            ),
        )}
      </div>
    </Dialog>
  );
}
