// Starts the annotation page: draws its header, switches between its screens, and routes key presses.

import { element, fill, takeToken } from "./common.js";
import { documentScreen } from "./document.js";
import { allDrafts, dropDraft } from "./drafts.js";
import { filesScreen } from "./files.js";
import { documentsScreen, historyScreen, rulesScreen } from "./lists.js";
import { drawProgress } from "./progress.js";
import { questionScreen } from "./question.js";
import { api, attempt, button, isBusy, notify, report, shell } from "./shell.js";
import { LANGUAGES, language, say } from "./words.js";

const TABS = { ask: questionScreen, history: historyScreen, documents: documentsScreen, rules: rulesScreen, files: filesScreen };
const SCREENS = { ...TABS, document: documentScreen };
const root = document.documentElement;

function remember(name, value) {
  localStorage.setItem(name, value);
  drawHeader();
  drawProgress();
  shell.screen.draw();
}

function drawHeader() {
  root.lang = language();
  root.dataset.theme = localStorage.getItem("theme") ?? "";
  const isDark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  const onchange = (event) => remember("language", event.target.value);
  fill(document.querySelector("header"),
    element("h1", {}, element("img", { src: "/static/icon.svg", alt: "" }), "fewlabel"),
    element("span", { class: "soft clip name" }, shell.progress?.name),
    element("nav", { class: "grow" }, Object.keys(TABS).map((name) =>
      button(say(name), null, () => shell.leaveFor(name), { class: "quiet", "data-tab": name, "aria-current": name === shell.screen?.name }))),
    element("select", { "aria-label": say("language"), onchange }, Object.entries(LANGUAGES).map(([code, name]) =>
      element("option", { value: code, selected: code === language() }, name))),
    button("◐", null, () => remember("theme", isDark ? "light" : "dark"), { class: "quiet", id: "theme", title: say("theme"), "aria-label": say("theme") }));
}

shell.go = async (name, options) => {
  const before = shell.screen?.name;
  shell.screen = await SCREENS[name](options);
  notify(null); // Close any notice, because its buttons belong to the previous screen.
  if (shell.screen.name !== before) drawHeader();
  shell.screen.draw();
};

// Switch screens, after letting the current one save its changes.
shell.leaveFor = (name, options) => (shell.screen?.leave ?? ((then) => then()))(() => shell.go(name, options));

async function fetchProgress() {
  const progress = await api("progress");
  if (JSON.stringify(progress) === JSON.stringify(shell.progress)) return;
  const hasNewTypes = shell.progress && progress.types.length !== shell.progress.types.length;
  shell.progress = progress;
  drawProgress();
  if (hasNewTypes && !document.activeElement.matches("input")) shell.screen?.draw();
}

let isStale = false;

// Polling reports only a stale page. The person's next action will report any other failure.
shell.refresh = () => fetchProgress().then(() => {
  if (isStale) notify(null);
  isStale = false;
}, (error) => {
  if (error.status !== 412 || isStale) return;
  isStale = true;
  report(error);
});

// Shortcuts use physical keys, so they work on any layout. Keys that an input method is handling are ignored.
addEventListener("keydown", (event) => {
  if (event.isComposing || event.keyCode === 229 || event.ctrlKey || event.metaKey || event.altKey) return;
  const isPressing = event.target.matches?.("button:focus-visible") && ["Enter", "Space"].includes(event.code);
  if (isPressing && event.repeat) event.preventDefault();
  if (isPressing || event.target.matches?.("input, select, textarea")) return;
  // Marks must not move while they are being saved.
  if (!(isBusy && event.code.startsWith("Arrow")) && shell.screen?.keys?.(event)) event.preventDefault();
});
addEventListener("beforeunload", (event) => shell.screen?.isUnsaved?.() && event.preventDefault());
addEventListener("hashchange", () => {
  takeToken();
  notify(null);
  if (!shell.screen) attempt(start);
});

async function start() {
  await fetchProgress();
  document.title = `${shell.progress.name} · fewlabel`;
  for (const draft of allDrafts().filter((each) => each.kind === "edit")) {
    const place = { document: draft.document, at: draft.asked[0] };
    const view = await api("document", place).catch((error) => (error.status === 422 ? null : Promise.reject(error)));
    if (view?.stamp === draft.stamp) return shell.go("document", place);
    dropDraft(draft); // The draft's document was removed when its import was undone.
  }
  await shell.go("ask");
}

drawHeader();
attempt(start);
setInterval(() => !document.hidden && shell.screen && shell.refresh(), 1500);
