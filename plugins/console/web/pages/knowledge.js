import { at, call, caller, items } from "../api.js";
import { count, destroyer, empty, failure, field, fill, guarded, h, heading, link, success, table } from "../dom.js";

/** @typedef {import("../api.js").Json} Json */

/** @type {(collection: string, done: () => Promise<void>) => HTMLElement | false} */
function uploader(collection, done) {
  const outlet = h("div", { class: "stack" });
  const name = h("input", { required: true, value: collection, placeholder: "handbook" });
  const picker = h("input", { type: "file", multiple: true, required: true });
  const submit = guarded(outlet, async () => {
    const added = await call("POST", "knowledge/upload", { body: { collection: name.value.trim() }, files: picker.files ?? [] });
    picker.value = "";
    fill(outlet,
      added.stored + added.unchanged > 0 && success(`Stored ${count(added.stored, "document")}${added.unchanged ? `; ${added.unchanged} unchanged` : ""}.`),
      ...added.skipped.map((/** @type {Json} */ { source, error }) => failure({ message: `${source}: ${error.message}`, remedy: error.remedy })),
      added.unembedded && failure({ ...added.unembedded, message: `Only keywords will find them: ${added.unembedded.message}` }));
    await done();
  });
  return !caller.me.key.userId && h("div", { class: "stack" }, h("form", { class: "card line", submit },
    field("Markdown, text, HTML, PDF, DOCX or CSV", picker), !collection && field("Collection", name), h("button", { class: "primary" }, "Upload")), outlet);
}

/** @type {(main: HTMLElement) => Promise<void>} */
async function overview(main) {
  const list = h("div");
  async function load() {
    const rows = (await items("knowledge")).map(({ name, documents, passages }) => [
      h("a", { href: link("knowledge", name) }, name), documents, passages,
      h("div", { class: "actions" }, !caller.me.key.userId && destroyer("Remove", `“${name}”`, "All its documents go for good.",
        () => call("DELETE", at`knowledge/${name}`, { query: { all: true } }).then(load))),
    ]);
    fill(list, rows.length > 0 ? table(["Collection", "Documents", "Passages", ""], rows) : empty("No documents yet", "The agent answers from what is uploaded, and cites it."));
  }
  await load();
  fill(main, heading("Knowledge", "Documents that all of this tenant's users can ask about."), uploader("", load), list);
}

/** @type {(hit: Json) => HTMLElement} */
function passage({ source, heading: under, page, text, score }) {
  const headings = under.split(" > ");
  const paragraphs = text.split("\n\n");
  while (paragraphs.length > 1 && headings.includes(paragraphs[0])) paragraphs.shift();
  return h("article", { class: "card stack" },
    h("div", { class: "row spread" }, h("h2", { class: "source" }, [source, ...headings, page && `page ${page}`].filter(Boolean).join(" › ")), h("small", { class: "muted" }, `score ${score.toFixed(2)}`)),
    h("p", { class: "passage" }, paragraphs.join("\n\n")));
}

/** @type {import("../main.js").Page} */
export async function knowledge(main, name) {
  if (!name) return overview(main);
  const [hits, list] = [h("div", { class: "stack", "aria-live": "polite" }), h("div")];
  const query = h("input", { type: "search", required: true, placeholder: "Search as the agent would", "aria-label": "Search" });
  const submit = guarded(hits, async () => {
    const found = await items(at`knowledge/${name}/search`, { query: query.value });
    fill(hits, ...found.map(passage), found.length === 0 && empty("Nothing was found"));
  });
  async function load() {
    const rows = (await items(at`knowledge/${name}`)).map(({ source, passages }) => [
      source, passages,
      h("div", { class: "actions" }, !caller.me.key.userId && destroyer("Remove", `“${source}”`, "The agent will no longer find it.",
        () => call("DELETE", at`knowledge/${name}`, { query: { source } }).then(load))),
    ]);
    fill(list, rows.length > 0 ? table(["Document", "Passages", ""], rows) : empty("This collection is empty"));
  }
  await load();
  fill(main, heading(name, "", h("a", { class: "button", href: link("knowledge") }, "All collections")),
    h("form", { class: "line", role: "search", submit }, query, h("button", {}, "Search")), hits,
    h("h2", {}, "Documents"), uploader(name, load), list);
}
