// Undoes this tab's last answer, and shows which answer that was.

import { element } from "./common.js";
import { api, button, notify, pauseInput, shell, snippet } from "./shell.js";
import { say } from "./words.js";

// `then` draws the next screen. It is given the answer's question, if that is open again.
export async function undo(then) {
  if (!shell.saved.length) return;
  let view;
  try {
    view = await api("undo", { who: shell.who, id: shell.saved.at(-1) });
    shell.saved.pop();
  } catch (error) {
    if (error.status === 409) shell.saved.pop();
    throw error;
  } finally {
    shell.refresh();
  }
  await then(view);
  const { kind, runs } = view.undone;
  const title = element("div", { class: "soft small" }, say("undone", say(`kind.${kind}`)));
  notify([title, snippet(runs)], { choices: [button(say("close"), null, () => notify(null))] });
  await pauseInput();
}

// With unsaved marks on the screen, Undo could mean either those or the last answer.
export function askWhatToUndo(clear, undoSaved) {
  notify(say("unsaved"), { choices: [
    button(say("clearMarks"), null, clear),
    undoSaved && shell.saved.length > 0 && button(say("undoSaved"), null, undoSaved),
    button(say("close"), null, () => notify(null))] });
}
