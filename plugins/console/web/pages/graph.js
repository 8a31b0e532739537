import { at, call, caller, items } from "../api.js";
import { count, destroyer, empty, failure, field, fill, guarded, h, heading, link, success, table } from "../dom.js";
import { drawing } from "../drawing.js";

/** @typedef {import("../api.js").Json} Json */

/** @type {(main: HTMLElement) => Promise<void>} */
async function overview(main) {
  const [list, outlet] = [h("div"), h("div", { class: "stack" })];
  const space = h("input", { required: true, placeholder: "organisation" });
  const picker = h("input", { type: "file", multiple: true, required: true });
  const mayChange = !caller.me.key.userId;
  async function load() {
    const rows = (await items("graph")).map(({ name, entities, relations, writable }) => [
      h("a", { href: link("graph", name) }, name), entities, relations,
      h("div", { class: "actions" }, writable && mayChange && destroyer("Remove", `“${name}”`, "All its entities and relations go for good.", () => call("DELETE", at`graph/${name}`).then(load))),
    ]);
    fill(list, rows.length > 0 ? table(["Space", "Entities", "Relations", ""], rows) : empty("No graph yet", "Import rows with the columns from, type and to."));
  }
  const submit = guarded(outlet, async () => {
    const { entities, relations, faults } = await call("POST", at`graph/${space.value.trim()}/import`, { files: picker.files ?? [] });
    picker.value = "";
    fill(outlet, success(`Imported ${count(entities, "entity", "entities")} and ${count(relations, "relation")}.`), ...faults.map(failure));
    await load();
  });
  await load();
  fill(main, heading("Graph", "Entities and relations that the agent can follow."),
    mayChange && h("form", { class: "card line", submit }, field("CSV or JSON Lines", picker), field("Space", space), h("button", { class: "primary" }, "Import")), outlet, list);
}

/** @type {import("../main.js").Page} */
export async function graph(main, space) {
  if (!space) return overview(main);
  const found = h("div", { class: "stack" }, empty("Name an entity to begin", "Choose any entity in the drawing to go on from there."));
  const query = h("input", { type: "search", required: true });
  const target = h("input", { type: "search", placeholder: "optional" });
  const depth = h("select", {}, h("option", { value: "" }, "auto"), ...[1, 2, 3, 4, 5, 6].map((steps) => h("option", {}, steps)));
  const explore = (/** @type {string} */ name) => {
    [query.value, target.value] = [name, ""];
    query.focus();
    form.requestSubmit();
  };
  const submit = guarded(found, async () => {
    const part = await call("GET", at`graph/${space}/search`, { query: { query: query.value, target: target.value, depth: depth.value } });
    if (part.entities.length === 0) return fill(found, empty("No entity has such a name", part.notes.join(" ")));
    const names = new Map(part.entities.map((/** @type {Json} */ { id, name }) => [id, name]));
    const rows = part.relations.map((/** @type {Json} */ { from, type, to }) => [names.get(from), type, names.get(to)]);
    const notes = [...part.notes, ...(part.truncated ? ["There is more than is drawn."] : [])];
    fill(found, notes.length > 0 && h("p", { class: "muted" }, notes.join(" ")), drawing(part, explore), rows.length > 0 && table(["From", "Relation", "To"], rows));
    const scroller = found.querySelector(".scroll");
    return scroller?.scrollTo((scroller.scrollWidth - scroller.clientWidth) / 2, 0);
  });
  const form = h("form", { class: "card line", role: "search", submit }, field("Entity", query), field("Path to", target), field("Depth", depth), h("button", { class: "primary" }, "Draw"));
  fill(main, heading(space, "", h("a", { class: "button", href: link("graph") }, "All spaces")), form, found);
  query.focus();
}
