import { items } from "../api.js";
import { badge, empty, fill, h, heading, sentence, table } from "../dom.js";

/** @type {Record<string, string>} */
const STATES = { executable: "runs", callable: "asks first", visible: "refused", registered: "hidden" };

/** @type {import("../main.js").Page} */
export async function system(main) {
  const [tools, plugins] = await Promise.all([items("tools"), items("plugins")]);
  const lists = h("div", { class: "stack" });
  const filter = h("input", { type: "search", placeholder: "Filter by name or state", "aria-label": "Filter", input: draw });

  function draw() {
    const has = (/** @type {string[]} */ ...words) => words.join(" ").toLowerCase().includes(filter.value.trim().toLowerCase());
    const toolRows = tools.filter((it) => has(it.name, it.row, STATES[it.state])).map((it) => [
      h("code", {}, it.name), h("span", { class: "row" }, badge(it.state, STATES[it.state]), it.deferred && badge("deferred")), it.row, h("span", { class: "muted" }, ...sentence(it.reason)),
    ]);
    const pluginRows = plugins.filter((it) => has(it.id, it.name, it.state)).map((it) => [
      h("code", {}, it.id), badge(it.state), h("span", { title: it.source }, it.name), it.version,
    ]);
    fill(lists,
      h("h2", {}, `Tools (${toolRows.length})`), toolRows.length > 0 ? table(["Tool", "State", "Row", "Why"], toolRows) : empty("None"),
      h("h2", {}, `Plugins (${pluginRows.length})`), pluginRows.length > 0 ? table(["Row", "State", "Plugin", "Version"], pluginRows) : empty("None"));
  }

  draw();
  fill(main, heading("Tools and plugins", "What the agent can do for this tenant, and what the server is made of."), filter, lists);
}
