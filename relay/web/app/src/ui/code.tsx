import { type DiffLine, parseDiff } from "../text/diff";
import { pieces } from "../text/visible";
import { Button, copy } from "./controls";

/** Untrusted text, with every character that would not show written as an escape. */
export function Exact({ text }: { text: string }) {
  return (
    <>
      {pieces(text).map((piece, i) =>
        piece.escape ? (
          <mark key={i} class="escape">
            {piece.text}
          </mark>
        ) : (
          piece.text
        ),
      )}
    </>
  );
}

/** Lines wrap and the block never scrolls, so no part of a command is out of sight. */
export function Code({ text, copyable }: { text: string; copyable?: boolean }) {
  return (
    <div class="code">
      <pre>
        <Exact text={text} />
      </pre>
      {copyable && <Button kind="quiet" icon="copy" label="Copy" onClick={() => void copy(text)} />}
    </div>
  );
}

const lineTags = { added: "ins", removed: "del", same: "div", header: "div" } as const;

export function Lines({ lines }: { lines: DiffLine[] }) {
  return (
    <div class="code lines">
      {lines.map(({ kind, text }, i) => {
        const Tag = lineTags[kind];
        return (
          <Tag key={i} class={kind}>
            <Exact text={text || " "} />
          </Tag>
        );
      })}
    </div>
  );
}

export function Diff({ text }: { text: string }) {
  return <Lines lines={parseDiff(text)} />;
}
