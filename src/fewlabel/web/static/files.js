// The screen for bringing files in and taking data and the model out.

import { call, element, request } from "./common.js";
import { remover } from "./lists.js";
import { api, attempt, button, notify, shell, show } from "./shell.js";
import { say } from "./words.js";

export function importCard(then) {
  async function upload(files) {
    if (!files.length) return;
    notify(say("working"), { choices: [element("span")] });
    const list = JSON.stringify(files.map((file) => [file.name, file.size]));
    const found = await call("/api/upload", new Blob([list, "\n", ...files]));
    await shell.refresh();
    await then();
    const summary = say("imported", found.documents, found.answers, found.guesses);
    notify([summary, ...found.notes].join("\n"), { danger: found.notes.length > 0 });
  }

  const onchange = () => {
    const files = [...input.files];
    input.value = "";
    attempt(() => upload(files));
  };
  const input = element("input", { type: "file", multiple: "", hidden: true, onchange });
  const hover = (isOver) => (event) => (event.preventDefault(), zone.classList.toggle("over", isOver));
  const ondrop = (event) => (hover(false)(event), attempt(() => upload([...event.dataTransfer.files])));
  const zone = element("div", { class: "drop", ondragover: hover(true), ondragleave: hover(false), ondrop },
    element("p", { class: "soft" }, say("drop")), button(say("choose"), null, () => input.click(), { class: "main" }), input);
  return element("section", { class: "card stack" }, element("div", { class: "row" }, element("h2", { class: "grow" }, say("import")),
    shell.progress.can_undo_import && remover(() => api("undo_import").then(shell.refresh).then(then), "undoImport")), zone);
}

async function download(name) {
  notify(say("working"), { choices: [element("span")] });
  const href = URL.createObjectURL(await (await request("/api/export", { text: name })).blob());
  element("a", { href, download: name.replace(/^project/, () => shell.progress.name) }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
  notify(null);
}

export function filesScreen() {
  const row = (name) => element("div", {},
    element("div", { class: "grow" }, say(name), element("small", {}, name.replace(/^project/, () => shell.progress.name))),
    button(say("download"), null, () => download(name), { "data-export": name }));
  const draw = () => show(element("div", { class: "stack" }, importCard(draw),
    element("section", { class: "card stack" }, element("h2", {}, say("export")), element("div", { class: "list" }, shell.progress.exports.map(row)))));
  return { name: "files", draw };
}
