// The frame, and which page is in it.

import { become, call, caller } from "./api.js";
import { failure, fill, h, link } from "./dom.js";
import { chooseIdentity, signIn } from "./identity.js";
import { apis } from "./pages/apis.js";
import { chat } from "./pages/chat.js";
import { graph } from "./pages/graph.js";
import { keys } from "./pages/keys.js";
import { knowledge } from "./pages/knowledge.js";
import { memory } from "./pages/memory.js";
import { sessions } from "./pages/sessions.js";
import { system } from "./pages/system.js";
import { trace } from "./pages/trace.js";

/** @typedef {(main: HTMLElement, id: string, signal: AbortSignal) => Promise<void>} Page */

/** @type {Map<string, {title: string, show: Page, under?: string, isAdmins?: boolean}>} */
const PAGES = new Map(Object.entries({
  chat: { title: "Chat", show: chat },
  sessions: { title: "Sessions", show: sessions },
  trace: { title: "Trace", show: trace, under: "sessions" },
  knowledge: { title: "Knowledge", show: knowledge },
  graph: { title: "Graph", show: graph },
  memory: { title: "Memory", show: memory },
  apis: { title: "APIs", show: apis, isAdmins: true },
  system: { title: "Tools and plugins", show: system, isAdmins: true },
  keys: { title: "Keys and usage", show: keys, isAdmins: true },
}));
const THEMES = ["auto", "light", "dark"];

let showing = new AbortController();

/** @type {() => HTMLElement} */
function themeButton() {
  const current = () => localStorage.getItem("theme") ?? "auto";
  const apply = () => {
    document.documentElement.dataset.theme = current();
    button.ariaLabel = `Theme: ${current()}`;
    fill(button, h("span", { class: "disc" }), h("span", { class: "wide" }, button.ariaLabel));
  };
  const button = h("button", { class: "quiet theme", click() {
    localStorage.setItem("theme", THEMES[(THEMES.indexOf(current()) + 1) % THEMES.length]);
    apply();
  } });
  apply();
  return button;
}

/** @type {(current: string, theme: HTMLElement) => HTMLElement} */
function sidebar(current, theme) {
  const { key, userId, tenantId } = caller.me;
  const offered = [...PAGES].filter(([, page]) => !page.under && (key.admin || !page.isAdmins));
  return h("header", { class: "side" },
    h("div", { class: "brand" }, h("img", { src: "console/icon.svg", alt: "", width: 24, height: 24 }), "harness"),
    h("nav", { "aria-label": "Pages" }, ...offered.map(([name, { title }]) =>
      h("a", { href: link(name), "aria-current": name === current ? "page" : undefined }, title))),
    theme,
    h("button", { class: "who", click: () => chooseIdentity(render) },
      h("span", { class: "unseen" }, "Acting as "), h("strong", {}, userId), h("small", { class: "muted" }, tenantId ?? "default tenant")));
}

/** @type {() => Promise<void>} */
async function render() {
  const given = /^#key=([!-~]+)$/.exec(location.hash);
  if (given) {
    become({ key: given[1], tenantId: "", userId: "", credentials: {} });
    history.replaceState(null, "", link("chat"));
  }
  showing.abort();
  const { signal } = (showing = new AbortController());
  const theme = themeButton();
  try {
    if (!caller.key) throw null;
    caller.me = await call("GET", "me", { signal });
  } catch (/** @type {any} */ error) {
    if (signal.aborted) return;
    const again = () => h("main", { class: "door" }, failure(error), h("button", { click: render }, "Try again"));
    fill(document.body, error?.retryable ? again() : signIn(error, render)).querySelector("input")?.focus();
    return;
  }
  const [, asked, id = ""] = location.hash.split("/");
  const name = PAGES.has(asked) ? asked : "chat";
  const page = PAGES.get(name) ?? { title: "", show: chat };
  const main = h("main", { class: name, tabindex: -1 });
  document.title = `${page.title} · harness`;
  fill(document.body, h("button", { class: "skip", click: () => main.focus() }, "Skip to the page"), sidebar(page.under ?? name, theme), main);
  document.querySelector("[aria-current]")?.scrollIntoView({ inline: "center", block: "nearest" });
  try {
    await page.show(main, decodeURIComponent(id), signal);
    if (document.activeElement === document.body) main.querySelector("h1")?.focus({ preventScroll: true });
  } catch (error) {
    if (!signal.aborted) fill(main, failure(error));
  }
}

window.addEventListener("hashchange", render);
render();
