// The screen for importing files, and for exporting the annotations and the model.

import { element } from "./common.js";
import { api, attempt, button, notify, post, shell, show } from "./shell.js";
import { say } from "./words.js";

export function importCard(then) {
  async function upload(files) {
    if (!files.length) return;
    notify(say("working"), { choices: [element("span")] });
    const list = JSON.stringify(files.map((file) => [file.name, file.size]));
    const imported = await api("upload", new Blob([list, "\n", ...files]));
    await shell.refresh();
    await then();
    const summary = say("imported", imported.documents, imported.answers, imported.guesses);
    const { corrected, cleared, new_types: newTypes, notes } = imported;
    const details = [
      corrected && say("corrected", corrected),
      cleared && say("cleared", cleared),
      newTypes.length && say(shell.progress.classes ? "newClasses" : "newTypes", newTypes.join(", ")),
      ...notes].filter(Boolean);
    notify([summary, ...details].join("\n"), { danger: notes.length > 0, stays: details.length > 0 });
  }

  // Ask for confirmation. The request carries the import's key, so the server undoes no other import.
  async function askToUndo() {
    await shell.refresh();
    const last = shell.progress.last_import;
    if (!last) return then();
    const takeBack = async () => {
      const failure = await api("undo_import", { key: last.key }).then(() => null, (error) => error);
      await shell.refresh();
      await then();
      if (failure && failure.status !== 409) throw failure;
      notify(failure ? say("otherImport") : say("importUndone", last.name), { danger: Boolean(failure) });
    };
    const choices = [button(say("takeBack"), null, takeBack), button(say("cancel"), null, () => notify(null))];
    notify(say("undoImportSure", last.name, last.documents, last.answers), { danger: true, choices });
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
    shell.progress.can_undo_import && button(say("undoImport"), null, askToUndo, { class: "quiet" })), zone);
}

async function download(name) {
  notify(say("working"), { choices: [element("span")] });
  const href = URL.createObjectURL(await (await post("export", { text: name })).blob());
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
