// Markdown is parsed to tokens and drawn as elements. No string ever becomes
// markup, so there is nothing to sanitise: HTML shows as text, an image as a
// link, and a link only if it leads to the web or to mail.
import { Lexer, type MarkedToken, type Token, type Tokens } from "marked";
import { type ComponentChildren, Fragment } from "preact";
import { useMemo } from "preact/hooks";
import { safeLink } from "../text/visible";
import { Code, Diff, Exact } from "./code";

// Parsing can take more than linear time, and the text is untrusted.
const maxParsed = 64 * 1024;
const maxDepth = 24;

export function Markdown({ text }: { text: string }) {
  return useMemo(() => <div class="markdown">{parse(text)}</div>, [text]);
}

function parse(text: string): ComponentChildren {
  try {
    if (text.length <= maxParsed) return draw(Lexer.lex(text, { gfm: true, breaks: true }), 0);
  } catch {
    // Nested deeper than the parser's stack: show it as it is.
  }
  return <p class="verbatim">{text}</p>;
}

function draw(tokens: Token[], depth: number): ComponentChildren {
  return tokens.map((token, i) => <Fragment key={i}>{depth > maxDepth ? token.raw : drawToken(token as MarkedToken, depth + 1)}</Fragment>);
}

function drawToken(token: MarkedToken, depth: number): ComponentChildren {
  switch (token.type) {
    case "space":
    case "def":
      return null;
    case "paragraph":
      return <p>{draw(token.tokens, depth)}</p>;
    case "heading":
      return token.depth <= 2 ? <h3>{draw(token.tokens, depth)}</h3> : <h4>{draw(token.tokens, depth)}</h4>;
    case "text":
      return token.tokens ? draw(token.tokens, depth) : decodeEntities(token.text);
    case "escape":
      return token.text;
    case "strong":
    case "em":
    case "del":
    case "blockquote": {
      const Tag = token.type;
      return <Tag>{draw(token.tokens, depth)}</Tag>;
    }
    case "br":
      return <br />;
    case "hr":
      return <hr />;
    case "codespan":
      return (
        <code>
          <Exact text={token.text} />
        </code>
      );
    case "code":
      return token.lang === "diff" ? <Diff text={token.text} /> : <Code text={token.text} copyable />;
    case "checkbox":
      return token.checked ? "☑ " : "☐ ";
    case "list": {
      const items = token.items.map((item, i) => <li key={i}>{draw(item.tokens, depth)}</li>);
      return token.ordered ? <ol start={token.start || 1}>{items}</ol> : <ul>{items}</ul>;
    }
    case "table":
      return drawTable(token, depth);
    case "link":
      return link(token.href, draw(token.tokens, depth));
    case "image":
      return link(token.href, `[image: ${token.text || token.href}]`);
    case "html":
      return token.block ? <p class="verbatim">{token.raw}</p> : token.raw;
    default:
      return token.raw;
  }
}

function link(address: string, content: ComponentChildren): ComponentChildren {
  const href = safeLink(address);
  if (!href) return content;
  return (
    <a href={href} title={href} target="_blank" rel="noopener noreferrer">
      {content}
    </a>
  );
}

function drawTable({ header, rows }: Tokens.Table, depth: number): ComponentChildren {
  const row = (cells: Tokens.TableCell[], Tag: "th" | "td") =>
    cells.map((cell, i) => (
      <Tag key={i} class={cell.align ?? ""}>
        {draw(cell.tokens, depth)}
      </Tag>
    ));
  return (
    <div class="table">
      <table>
        <thead>
          <tr>{row(header, "th")}</tr>
        </thead>
        <tbody>
          {rows.map((cells, i) => (
            <tr key={i}>{row(cells, "td")}</tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}

const entities: Record<string, string> = { amp: "&", lt: "<", gt: ">", quot: '"', "#39": "'", nbsp: "\u00a0" };

function decodeEntities(text: string): string {
  return text.replace(/&(amp|lt|gt|quot|#39|nbsp);/g, (whole, name: string) => entities[name] ?? whole);
}
