// The screen that shows one page of a document, where any span can be corrected.

import { element } from "./common.js";
import { dropDraft, findDraft, keepDraft } from "./drafts.js";
import { Editor } from "./editor.js";
import { api, attempt, button, newKey, notify, save, shell, show } from "./shell.js";
import { editingHints, typeOfKey, typeRow } from "./types.js";
import { askWhatToUndo, undo } from "./undo.js";
import { say } from "./words.js";

export async function documentScreen({ document: number, page = null, at = 0, from = "ask" }) {
  const view = await api("document", { document: number, page, at });
  const size = view.tokens.length;
  const { classes } = shell.progress;
  const whole = { low: 0, high: size, first: view.focus, end: view.focus + 1, asked: [], className: "passage page long" };
  const place = { kind: "edit", document: number, stamp: view.stamp, asked: [view.tokens[0][0], view.tokens.at(-1)[1]] };
  const draft = findDraft(place);
  const seen = draft?.seen ?? view.revision;
  const editor = new Editor(view, whole, () => {
    if (editor.isChanged) keepDraft({ ...place, seen, ...editor.draft() });
    notify(null); // Close any notice, because its buttons refer to the marks before this change.
    draw();
  });
  if (draft) editor.restore(draft);
  editor.isChanged = Boolean(draft);
  let isNew = true;

  const reopen = (changes = {}) => () =>
    shell.go("document", { document: number, page: view.page, at: view.tokens[editor.chosen.first][0], from, ...changes });

  async function commit(then) {
    const answer = editor.result();
    if (!answer.stretches.length) return then();
    const asked = [answer.stretches[0][0], answer.stretches.at(-1)[1]];
    const done = () => (editor.covered.clear(), dropDraft(place), then());
    if (await save({ kind: "edit", key: newKey(), seen, asked, ...answer }, done)) notify(say("saved"));
  }

  const choose = (label) => (editor.setLabel(label), classes && commit(reopen()));
  const turn = (step) => () => commit(reopen({ page: view.page + step, at: 0 }));
  const actions = {
    Enter: () => commit(reopen()),
    Escape: () => commit(() => shell.go(from)),
    Backspace: () => (editor.covered.size ? askWhatToUndo(() => (dropDraft(place), reopen()())) : undo(reopen())),
  };

  function draw() {
    show(element("section", { class: "card stack", id: "document" },
      element("div", { class: "row" },
        element("h2", { class: "grow clip" }, view.name),
        !classes && element("span", { class: "soft small" }, say("legend")),
        view.pages > 1 && [
          button("‹", null, turn(-1), { disabled: !view.page, "aria-label": say("previous") }),
          `${view.page + 1} / ${view.pages}`,
          button("›", null, turn(1), { disabled: view.page + 1 === view.pages, "aria-label": say("next") })]),
      editor.draw(),
      element("div", { class: "dock stack" },
        typeRow(editor.chosen.label, choose),
        element("div", { class: "row" },
          button(say("save"), "Enter", actions.Enter, { class: "main", disabled: !editor.covered.size }),
          !classes && button(say("confirmPage"), null, () => (editor.cover(0, size), commit(reopen())), { id: "confirm-page" }),
          button(say("undo"), "⌫", actions.Backspace, { disabled: !editor.covered.size && !shell.saved.length }),
          element("span", { class: "grow" }),
          button(say("back"), "Esc", actions.Escape, { class: "quiet" })),
        !classes && editingHints())));
    if (isNew) editor.node.querySelector(".chosen, .inside").scrollIntoView({ block: "center" });
    isNew = false;
  }

  function keys(event) {
    const label = typeOfKey(event);
    const action = label === undefined ? actions[event.code] : () => choose(label);
    if (action && !event.repeat) attempt(action);
    return Boolean(action) || editor.keys(event);
  }

  return { name: "documents", draw, keys, leave: commit, isUnsaved: () => editor.covered.size > 0 };
}
