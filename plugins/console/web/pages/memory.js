import { at, call, caller, items } from "../api.js";
import { badge, destroyer, empty, field, fill, guarded, h, heading, link, table, time } from "../dom.js";

const KINDS = ["fact", "preference", "skill", "gotcha", "persona"];

/** @type {import("../main.js").Page} */
export async function memory(main) {
  const [list, outlet] = [h("div"), h("div")];
  const query = h("input", { type: "search", placeholder: "What would be recalled for…", "aria-label": "Search memories" });
  const text = h("input", { required: true, maxlength: 2000, placeholder: "I approve invoices for the Lisbon office" });
  const kind = h("select", {}, ...KINDS.map((name) => h("option", {}, name)));
  const pinned = h("input", { type: "checkbox" });

  async function load() {
    const rows = (await items("memory", { query: query.value.trim() })).map((item) => [
      item.text,
      h("span", { class: "row" }, badge(item.kind), item.pinned && badge("ok", "pinned")),
      item.sessionId ? h("a", { href: link("chat", item.sessionId) }, time(item.updated)) : time(item.updated),
      h("div", { class: "actions" }, destroyer("Forget", "this memory", item.text, () => call("DELETE", at`memory/${item.id}`).then(load))),
    ]);
    const none = query.value ? empty("Nothing bears on that") : empty("Nothing is remembered yet", "What this user tells the agent about themselves will be listed here.");
    fill(list, rows.length > 0 ? table(["Memory", "Kind", "Saved", ""], rows) : none);
  }

  const save = guarded(outlet, async () => {
    await call("POST", "memory", { body: { text: text.value, kind: kind.value, pinned: pinned.checked } });
    text.value = query.value = "";
    await load();
  });
  await load();
  fill(main, heading("Memory", `What the agent remembers about ${caller.me.userId}.`),
    h("form", { class: "card line", submit: save }, field("Remember", text), field("Kind", kind), h("label", { class: "check" }, pinned, "Always present"), h("button", { class: "primary" }, "Save")),
    outlet,
    h("form", { class: "line", role: "search", submit: guarded(outlet, load) }, query, h("button", {}, "Search")),
    list);
}
