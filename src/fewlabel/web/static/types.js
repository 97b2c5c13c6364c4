// Draws the row of type buttons under a passage, and maps digit keys to types.

import { element } from "./common.js";
import { api, attempt, button, hue, shell, typeNames } from "./shell.js";
import { say } from "./words.js";

const keyOf = (rank) => (rank < 9 ? `${rank + 1}` : rank < 18 ? `⇧${rank - 8}` : null);

// Return the type that a key selects: null for "not an entity", undefined if the key selects nothing.
export function typeOfKey(event) {
  const digit = /^(?:Digit|Numpad)(\d)$/.exec(event.code)?.[1];
  if (digit === "0") return shell.progress.classes ? undefined : null;
  const names = typeNames();
  // On some layouts, digits themselves need Shift.
  return digit && names[Number(digit) - 1 + (event.shiftKey && event.key !== digit ? 9 : 0)];
}

function addTypeButton() {
  const title = say(shell.progress.classes ? "addClass" : "addType");
  const add = async (input) => {
    await api("add_type", { text: input.value });
    await shell.refresh();
    shell.screen.draw();
  };
  const onkeydown = (event) => {
    if (event.isComposing || event.keyCode === 229) return; // That Enter belongs to the input method.
    if (event.key === "Enter" && event.target.value.trim()) attempt(() => add(event.target));
    if (event.key === "Escape") event.target.replaceWith(opener);
  };
  const opener = button(`+ ${title}`, null, () => {
    const input = element("input", { placeholder: say("typeName"), "aria-label": title, maxlength: 80, onkeydown });
    opener.replaceWith(input);
    input.focus();
  }, { class: "quiet", id: "add-type" });
  return opener;
}

export function typeRow(current, choose) {
  const buttons = typeNames().map((name, rank) =>
    button([element("span", { class: "dot" }), name], keyOf(rank), () => choose(name), { hue: hue(name), "aria-pressed": name === current }));
  const none = !shell.progress.classes && button(say("none"), "0", () => choose(null), { "aria-pressed": !current });
  return element("div", { class: "row types" }, buttons, none, addTypeButton());
}

export function editingHints() {
  const hint = (keys, words) => element("span", {}, keys.map((key) => element("kbd", {}, key)), " ", say(words));
  return element("div", { class: "row hints" },
    hint(["←", "→"], "hintEnd"), hint(["Shift", "←", "→"], "hintStart"), hint(["↑", "↓"], "hintStep"), hint([], "hintDrag"));
}
