// The screens that list past answers, documents and rules.

import { element, fill } from "./common.js";
import { api, attempt, button, notify, report, shell, show, snippet, typeNames } from "./shell.js";
import { language, say } from "./words.js";

// Call `work` when typing pauses, and never in the middle of a Telex or Pinyin composition.
function onPause(input, work) {
  let timer;
  const later = (event) => {
    clearTimeout(timer);
    if (!event.isComposing) timer = setTimeout(work, 250);
  };
  for (const name of ["input", "compositionend"]) input.addEventListener(name, later);
}

function openButton(row, from) {
  return button(say("show"), null, () => shell.go("document", { document: row.document, at: row.at, from }), { class: "quiet" });
}

function removeButton(remove) {
  const control = button(say("remove"), null, async () => {
    if (!control.classList.replace("quiet", "danger")) {
      await remove();
      notify(say("removed"));
      await shell.refresh();
    } else fill(control, say("sure"));
  }, { class: "quiet" });
  return control;
}

const line = (content, caption, ...buttons) =>
  element("div", {}, element("div", { class: "grow" }, content, caption && element("small", { class: "clip" }, caption)), buttons);

async function listScreen(name, makeRow) {
  const list = element("div", { class: "list" });
  const search = element("input", { type: "search" });
  let rows = [], more = false;

  const drawRows = () => fill(list, rows.map((row) => makeRow(row, load)),
    !rows.length && element("div", { class: "soft" }, say("empty")),
    more && element("div", {}, button(say("showMore"), null, () => load(rows))));

  async function load(kept = []) {
    const query = search.value.trim();
    const reply = await api(name, { query, skip: kept.length });
    if (query !== search.value.trim()) return;
    [rows, more] = [[...kept, ...reply.rows], reply.more];
    drawRows();
  }

  onPause(search, () => load().catch(report));
  await load();
  const draw = () => {
    search.placeholder = search.ariaLabel = say("search");
    drawRows();
    show(element("section", { class: "card stack" }, element("div", { class: "row" }, element("h2", { class: "grow" }, say(name)), search), list));
  };
  return { name, draw };
}

export const historyScreen = () => listScreen("history", (row, reload) => {
  const change = async () => shell.go("ask", { view: await api("reopen", { id: row.id }) });
  const remove = () => api("undo", { who: shell.who, id: row.id, restore: false }).then(() => reload());
  const caption = [say(`kind.${row.kind}`), new Date(row.time).toLocaleString(language()), row.name].join(" · ");
  const isShort = row.kind !== "import" && row.kind !== "edit";
  return line(snippet(row.runs), caption,
    isShort ? button(say("change"), null, change, { class: "quiet" }) : openButton(row, "history"), removeButton(remove));
});

export const documentsScreen = () => listScreen("documents", (row) =>
  line(snippet(row.runs), `${row.name} · ${say("answerCount", row.answers)}`, openButton(row, "documents")));

export async function rulesScreen() {
  const { classes } = shell.progress;
  const hits = element("div", { class: "list", id: "hits" });
  const input = element("input", { class: "grow code", id: "rule", autocomplete: "off", spellcheck: "false" });
  let { rows } = await api("rules");

  async function preview() {
    const text = input.value;
    const reply = text.trim() ? await api("hits", { text }).catch((error) => ({ error })) : null;
    if (text !== input.value) return;
    fill(hits, reply?.error ? element("div", { class: "danger" }, reply.error.message) : reply && [
      element("div", {}, element("h3", {}, say("hits", reply.hits))),
      reply.rows.map((row) => line(snippet(row.runs), row.name))]);
  }

  async function change(name, body) {
    await api(name, body);
    ({ rows } = await api("rules"));
    await shell.refresh();
    draw();
  }

  async function add() {
    if (!input.value.trim()) return;
    notify(say("working"));
    await change("add_rule", { text: input.value });
    notify(say("saved"));
    input.value = "";
    fill(hits);
  }

  function ruleRow(row) {
    const tryIt = () => ((input.value = row.text), scrollTo(0, 0), preview());
    const remove = () => (row.answer ? change("undo", { who: shell.who, id: row.answer, restore: false }) : change("remove_rule", { id: row.id }));
    return line(element("code", {}, row.text), row.answer ? say("fromAnswer") : row.given && say("given"),
      button(say("show"), null, tryIt, { class: "quiet" }), removeButton(remove));
  }

  function draw() {
    input.placeholder = say(classes ? "classRuleExample" : "ruleExample", typeNames()[0] ?? "PER");
    input.ariaLabel = say("addRule");
    const onsubmit = (event) => (event.preventDefault(), attempt(add));
    show(element("div", { class: "stack" },
      element("section", { class: "card stack" },
        element("h2", {}, say("rules")),
        element("p", { class: "soft" }, say(classes ? "classRuleHelp" : "ruleHelp"), " ", element("code", {}, input.placeholder)),
        element("form", { class: "row", onsubmit }, input, element("button", { class: "main" }, say("addRule"))),
        hits),
      rows.length > 0 && element("section", { class: "card" }, element("div", { class: "list", id: "rules" }, rows.map(ruleRow)))));
  }

  onPause(input, preview);
  return { name: "rules", draw };
}
