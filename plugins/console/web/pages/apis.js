import { at, call, items } from "../api.js";
import { badge, count, destroyer, empty, field, fill, guarded, h, heading, success } from "../dom.js";
import { review, summary } from "../review.js";

/** @typedef {import("../api.js").Json} Json */

/** @type {(api: Json, load: () => Promise<void>) => HTMLElement} */
function card({ name, target, operations }, load) {
  const keys = [...new Set(operations.map((/** @type {Json} */ it) => it.auth.credentialKey).filter(Boolean))];
  return h("section", { class: "card api" },
    h("div", { class: "row spread" }, h("h2", {}, name),
      destroyer("Remove", `“${name}”`, "Its tools go from the next turn on.", () => call("DELETE", at`project-discovery/apis/${name}`).then(load))),
    h("p", { class: "muted" }, `${target} · ${keys.length > 0 ? `credential key: ${keys.join(", ")}` : "no token"}`),
    h("details", {}, h("summary", {}, count(operations.length, "operation")),
      h("ul", { class: "operations" }, ...operations.map((/** @type {Json} */ it) => h("li", {}, summary(it), it.changesData && badge("waiting", "asks first"))))));
}

/** @type {import("../main.js").Page} */
export async function apis(main) {
  const [list, outlet, draft] = [h("div", { class: "stack" }), h("div"), h("div")];
  const picker = h("input", { type: "file", required: true });
  const [url, folder] = [h("input", { type: "url", required: true, placeholder: "https://erp.example.com/openapi.json" }), h("input", { required: true, placeholder: "." })];
  /** @type {Record<string, [string, HTMLElement]>} */
  const sources = {
    file: ["A spec file", field("OpenAPI or Swagger, as JSON or YAML", picker)],
    url: ["A spec's URL", field("URL", url)],
    folder: ["Source code", field("Folder in the server's workspace", folder)],
  };
  const kind = h("select", {}, ...Object.entries(sources).map(([value, [label]]) => h("option", { value }, label)));
  const slot = h("div", { class: "grow" }, sources.file[1]);
  kind.addEventListener("change", () => fill(slot, sources[kind.value][1]));

  async function load() {
    const all = await items("project-discovery/apis");
    fill(list, ...all.map((api) => card(api, load)), all.length === 0 && empty("No API yet", "Scan one, and pick the operations that the agent may call."));
  }

  /** @type {(api?: Json) => Promise<void>} */
  async function reviewed(api) {
    await load();
    fill(draft);
    list.hidden = form.hidden = false;
    fill(outlet, api && success(`${api.name} now has ${count(api.operations.length, "tool")}.`));
    main.querySelector("h1")?.focus();
  }

  const submit = guarded(outlet, async () => {
    if (kind.value === "folder") fill(outlet, h("p", { class: "aside working", role: "status" }, "The model is reading the source. This can take minutes"));
    const options = kind.value === "file" ? { files: picker.files ?? [] } : { body: kind.value === "url" ? { url: url.value } : { folder: folder.value } };
    const scanned = await call("POST", "project-discovery/scan", options);
    list.hidden = form.hidden = true;
    fill(outlet);
    fill(draft, review(scanned, await items("project-discovery/apis"), reviewed)).querySelector("h2")?.focus();
  });
  const reload = guarded(outlet, async () => {
    await call("POST", "project-discovery/reload");
    await load();
    fill(outlet, success("project-apis.json was read again."));
  });
  const form = h("form", { class: "card line", submit }, field("Draft from", kind), slot, h("button", { class: "primary" }, "Scan"));
  await load();
  fill(main, heading("APIs", "The systems that the agent can work in, each user with their own token.", h("button", { click: reload }, "Reload file")), form, outlet, draft, list);
}
