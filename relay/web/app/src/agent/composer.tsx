import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { path, post } from "../api/http";
import { newId } from "../api/id";
import type { Image } from "../api/types";
import { enqueue } from "../state/outbox";
import { load, save } from "../state/storage";
import { toast } from "../state/toasts";
import { Button, Select } from "../ui/controls";
import { Confirm, openDialog } from "../ui/dialog";
import { messageOf, orToast } from "../ui/hooks";
import { prepare } from "./pictures";

const modes = [
  ["default", "Ask first"],
  ["accept-edits", "Accept edits"],
  ["plan", "Plan"],
  ["allow-all", "Allow all"],
] as const;

interface Props {
  session: string;
  agent: string;
  mode: string;
  busy: boolean;
  spent: string;
  onSend: () => void;
}

export function Composer({ session, agent, mode, busy, spent, onSend }: Props) {
  const field = useRef<HTMLTextAreaElement>(null);
  const picker = useRef<HTMLInputElement>(null);
  const [text, setText] = useState(() => load<string>(`draft:${session}`) ?? "");
  const [images, setImages] = useState<Image[]>([]);
  const [, redraw] = useState({});
  const empty = !text.trim() && images.length === 0;

  useLayoutEffect(() => {
    save(`draft:${session}`, text || undefined);
    if (!field.current) return;
    field.current.style.height = "auto";
    field.current.style.height = `${field.current.scrollHeight}px`;
  }, [session, text]);

  const tell = (what: string, body?: object) => post(path`sessions/${session}/${what}`, { id: newId(), ...body });

  const send = () => {
    if (empty) return;
    try {
      enqueue(session, text, images);
    } catch (error) {
      return toast(messageOf(error), true);
    }
    setText("");
    setImages([]);
    onSend();
  };

  const attach = async (files: File[]) => {
    for (const file of files) {
      const image = await prepare(file);
      setImages((old) => [...old, image]);
    }
  };

  const takeFiles = (event: Event, transfer: DataTransfer | null) => {
    if (!transfer?.files.length) return;
    event.preventDefault();
    orToast(attach([...transfer.files]));
  };

  const keyDown = (event: KeyboardEvent) => {
    // Enter also ends an IME's word, which Safari marks by the key code alone; on a phone it is a new line.
    if (event.key !== "Enter" || event.shiftKey || event.isComposing || event.keyCode === 229) return;
    if (matchMedia("(pointer: coarse)").matches && !event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    send();
  };

  const changeMode = (next: string) => {
    redraw({}); // the list shows the old mode until the agent reports the new one
    if (next !== "allow-all") return orToast(tell("mode", { mode: next }));
    openDialog(
      <Confirm title="Allow everything?" verb="Allow all" work={() => tell("mode", { mode: next })}>
        <p>{agent} will run commands and change files without asking. Its sandbox still holds.</p>
      </Confirm>,
    );
  };

  return (
    <div class="composer">
      {images.length > 0 && (
        <div class="pictures">
          {images.map((image, i) => (
            <div key={i}>
              <img src={`data:${image.media_type};base64,${image.data}`} alt={`Attachment ${i + 1}`} />
              <Button kind="quiet" icon="close" label={`Remove attachment ${i + 1}`} onClick={() => setImages(images.toSpliced(i, 1))} />
            </div>
          ))}
        </div>
      )}
      <textarea
        ref={field}
        rows={1}
        aria-label="Prompt"
        placeholder={`Message ${agent}`}
        value={text}
        onInput={(event) => setText(event.currentTarget.value)}
        onKeyDown={keyDown}
        onPaste={(event) => takeFiles(event, event.clipboardData)}
        onDrop={(event) => takeFiles(event, event.dataTransfer)}
      />
      <footer>
        <input
          ref={picker}
          type="file"
          accept="image/*"
          multiple
          hidden
          onChange={({ currentTarget }) => {
            orToast(attach([...(currentTarget.files ?? [])]));
            currentTarget.value = "";
          }}
        />
        <Button kind="quiet" icon="image" label="Attach a picture" onClick={() => picker.current?.click()} />
        <Select bare label="Mode" value={mode} options={modes} onChange={changeMode} />
        <span class="meta">{spent}</span>
        {busy && <Button kind="danger" icon="stop" label="Stop" onClick={() => orToast(tell("interrupt"))} />}
        <Button kind="primary" icon="send" label="Send" disabled={empty} onClick={send} />
      </footer>
    </div>
  );
}
