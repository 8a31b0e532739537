// The Markdown that models write, as elements. HTML stays text, and an image is a link: fetching one could leak data.

import { h } from "./dom.js";

const MAX_DEPTH = 8;
/** A longer text is shown as it is. */
const MAX_CHARACTERS = 100_000;
const FENCE = /^\s*(`{3,}(?=[^`]*$)|~{3,})/;
const ITEM = /^(\s*)([-*+]|\d{1,9}[.)])\s+/;
const HEADING = /^(#{1,6})\s+(.*)/;
const RULE = /^\s*(-{3,}|\*{3,}|_{3,})\s*$/;
const TABLE_RULE = /^[\s|:-]+$/;
const INLINE = new RegExp([
  "\\\\(?<escaped>[^\\p{L}\\p{N}\\s])",
  "(?<!`)(?<ticks>`{1,3})(?<code>[^`].{0,2000}?)\\k<ticks>(?!`)",
  "(?<pair>\\*\\*|~~|(?<!\\w)__)(?<strong>\\S.{0,2000}?)\\k<pair>(?!\\*)",
  "(?<![\\w*])(?<mark>[*_])(?<em>[^\\s*_][^*\\n]{0,2000}?)\\k<mark>(?!\\w)",
  "!?\\[(?<label>[^\\]\\[\\n]{0,500})\\]\\((?<url>https?://(?:[^\\s\\(\\)]|\\([^\\s\\(\\)]{0,200}\\)){1,2000})(?: \"[^\"\\n]{0,200}\")?\\)",
  "(?<bare>https?://[^\\s<>\\)]{0,2000}[^\\s<>\\).,;:!?\"'*])",
].join("|"), "gu");

/** @type {(text: string, depth?: number) => (Node | string)[]} */
function inline(text, depth = 0) {
  const parts = [];
  let from = 0;
  for (const found of depth < MAX_DEPTH ? text.matchAll(INLINE) : []) {
    const { escaped, code, pair, strong, em, label, url, bare } = found.groups ?? {};
    parts.push(text.slice(from, found.index));
    from = found.index + found[0].length;
    if (escaped) parts.push(escaped);
    else if (code) parts.push(h("code", {}, code));
    else if (strong ?? em) parts.push(h(pair === "~~" ? "s" : strong ? "strong" : "em", {}, ...inline(strong ?? em, depth + 1)));
    else parts.push(h("a", { href: url ?? bare, title: url, target: "_blank", rel: "noopener noreferrer" }, label || (url ?? bare)));
  }
  return [...parts, text.slice(from)];
}

/** @type {(line: string, tag: "th" | "td") => HTMLElement} */
function row(line, tag) {
  const cells = line.trim().replace(/^\||\|$/g, "").split(/(?<!\\)\|/);
  return h("tr", {}, ...cells.map((cell) => h(tag, {}, ...inline(cell.trim().replaceAll("\\|", "|")))));
}

/** @type {(text: string, depth?: number) => HTMLElement[]} */
export function markdown(text, depth = 0) {
  if (depth > MAX_DEPTH || text.length > MAX_CHARACTERS) return [h("p", {}, text)];
  const lines = text.split(/\r?\n/);
  const blocks = [];
  let at = 0;
  /** @type {(belongs: (line: string) => unknown) => string[]} */
  const takeWhile = (belongs) => {
    const from = at;
    while (at < lines.length && belongs(lines[at])) at++;
    return lines.slice(from, at);
  };
  const beginsTable = () => lines[at].includes("|") && lines[at + 1]?.includes("-") && TABLE_RULE.test(lines[at + 1]);
  while (at < lines.length) {
    const line = lines[at];
    const [fence, title, item] = [FENCE, HEADING, ITEM].map((form) => form.exec(line));
    if (!line.trim()) {
      at++;
    } else if (fence) {
      at++;
      blocks.push(h("pre", { tabindex: 0 }, takeWhile((next) => !next.trim().startsWith(fence[1])).join("\n")));
      at++;
    } else if (title ?? RULE.test(line)) {
      at++;
      blocks.push(title ? h(title[1].length < 3 ? "h2" : "h3", {}, ...inline(title[2])) : h("hr"));
    } else if (line.startsWith(">")) {
      const quoted = takeWhile((next) => next.startsWith(">")).map((next) => next.replace(/^> ?/, ""));
      blocks.push(h("blockquote", {}, ...markdown(quoted.join("\n"), depth + 1)));
    } else if (item) {
      const start = Number.parseInt(item[2], 10);
      const list = Number.isNaN(start) ? h("ul") : h("ol", { start });
      for (let next; (next = ITEM.exec(lines[at] ?? "")) && /\d/.test(next[2]) === /\d/.test(item[2]); ) {
        const [marker, indent] = [next[0].length, next[1].length];
        const first = lines[at++].slice(marker);
        const rest = takeWhile((more) => !more.trim() || more.search(/\S/) > indent);
        const own = [first, ...rest.map((more) => more.slice(Math.min(marker, Math.max(0, more.search(/\S/)))))];
        list.append(h("li", {}, ...markdown(own.join("\n"), depth + 1)));
      }
      blocks.push(list);
    } else if (beginsTable()) {
      at += 2;
      const rows = takeWhile((next) => next.includes("|")).map((next) => row(next, "td"));
      blocks.push(h("div", { class: "scroll", tabindex: 0 }, h("table", {}, row(line, "th"), ...rows)));
    } else {
      at++;
      const rest = takeWhile((next) => next.trim() && !next.startsWith(">") && !beginsTable() && ![FENCE, HEADING, ITEM].some((form) => form.test(next)));
      blocks.push(h("p", {}, ...inline([line, ...rest].join("\n"))));
    }
  }
  return blocks;
}
