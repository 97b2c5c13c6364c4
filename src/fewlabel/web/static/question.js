// The screen with one question.

import { element } from "./common.js";
import { Editor } from "./editor.js";
import { importCard } from "./files.js";
import { api, attempt, button, newKey, notify, save, shell, show, typeNames } from "./shell.js";
import { editingHints, typeOfKey, typeRow } from "./types.js";
import { say } from "./words.js";

const NO_TYPE = "O";

export async function undo() {
  if (!shell.saved.length) return null;
  try {
    return await api("undo", { who: shell.who, id: shell.saved.at(-1) }).then((view) => (shell.saved.pop(), view));
  } catch (error) {
    if (error.status === 409) shell.saved.pop();
    throw error;
  } finally {
    shell.refresh();
  }
}

function makeEditor(view, onChange) {
  const [part] = view.parts;
  const { tokens, first, end } = part;
  const tokensOf = ([start, stop]) => [tokens.findIndex((token) => token[1] > start), tokens.findLastIndex((token) => token[0] < stop) + 1];
  const asked = view.stretches?.length ? view.stretches.map(tokensOf) : [[first, end]];
  const editor = new Editor(part, { ...part, end: first + 1, asked, className: "passage" }, onChange);
  editor.dropOtherGuesses();
  return editor;
}

function use({ tokens, first, end }) {
  const text = (from, to) => tokens.slice(from, to).map((token) => token[2] + token[3]).join("");
  return element("div", { class: "use", dir: "auto" }, text(0, first), element("b", {}, text(first, end)), text(end));
}

function emptyScreen() {
  const draw = () => show(shell.progress.documents
    ? element("section", { class: "card stack" }, element("h2", {}, say("finished")), element("div", { class: "row" },
      button(say("export"), null, () => shell.go("files"), { class: "main" }),
      button(say("undo"), "⌫", undoLast, { disabled: !shell.saved.length })))
    : importCard(() => shell.go("ask")));
  return { name: "ask", draw, keys: (event) => event.code === "Backspace" && (attempt(undoLast), true) };
}

async function undoLast() {
  const view = await undo();
  if (view) await shell.go("ask", view.kind ? { view } : {});
}

export async function questionScreen({ view, check = false } = {}) {
  view ??= await api("ask", { who: shell.who, check });
  if (!view.kind) return emptyScreen();
  const [part] = view.parts;
  const { classes } = shell.progress;
  const isWord = view.kind === "word";
  const editor = makeEditor(view, () => draw());
  let wordLabel = view.label === NO_TYPE ? null : view.label;
  let sent = {}, wasWarned = false;

  // The same content keeps its key, so a reply that was lost does not make two answers.
  function send(answer) {
    const asked = view.asked ?? editor.characters(part.first, part.end);
    const body = { document: part.document, asked, seen: view.revision, replaces: view.replaces, word: view.word, ...answer };
    if (sent.text !== JSON.stringify(body)) sent = { text: JSON.stringify(body), key: newKey() };
    return save({ ...body, key: sent.key }, () => shell.go(view.replaces ? "history" : "ask"));
  }

  function accept() {
    if (!typeNames().length) return notify(say(classes ? "firstClass" : "firstType"));
    if (classes && !editor.chosen.label) return notify(say("chooseFirst"));
    // A check starts blank, so an Enter out of habit would say that the sentence has no entity.
    if (view.kind === "check" && !classes && !editor.result().spans.length && !wasWarned) {
      wasWarned = true;
      return notify(say("reallyNone"));
    }
    return send(isWord ? { kind: "word", label: wordLabel ?? NO_TYPE } : { kind: view.kind, ...editor.result() });
  }

  function choose(label) {
    if (isWord) wordLabel = label;
    else editor.setLabel(label);
    return classes ? accept() : draw();
  }

  const isWide = () => localStorage.getItem("wide") === "true";
  const actions = {
    Enter: accept,
    Space: () => (view.replaces ? shell.go("history") : send({ kind: "skip" })),
    Backspace: () => !view.replaces && undoLast(),
    KeyM: () => (localStorage.setItem("wide", !isWide()), draw()),
    KeyD: () => !classes && shell.go("document", { document: part.document, at: part.tokens[part.first][0] }),
  };
  Object.assign(actions, { NumpadEnter: accept, KeyA: accept, KeyS: actions.Space, KeyZ: actions.Backspace });
  if (view.replaces) actions.Escape = actions.Space;

  function stage() {
    if (isWord) return view.parts.map(use);
    const [[, , text]] = part.tokens;
    if (classes) return element("div", { class: `passage whole ${text.length > 200 ? "long" : ""}`, dir: "auto" }, text);
    [editor.low, editor.high] = isWide() ? [0, part.tokens.length] : editor.limits;
    return editor.draw();
  }

  function draw() {
    const title = !typeNames().length ? say(classes ? "firstClass" : "firstType") : say(classes ? "classify" : view.kind, view.word);
    const badges = [view.replaces && "changing", view.kind !== "question" && `kind.${view.kind}`, editor.chosen.source === "import" && "importedGuess"];
    const isText = !classes && !isWord;
    show(element("div", { class: "stack" },
      element("section", { class: "card stack", id: "question", "data-kind": view.kind },
        element("div", { class: "row" }, element("h2", {}, title),
          badges.filter(Boolean).map((words) => element("span", { class: "badge" }, say(words))),
          element("span", { class: "grow clip soft small end" }, part.name)),
        element("div", { class: "stage" }, stage()),
        typeRow(isWord ? wordLabel : editor.chosen.label, choose),
        element("div", { class: "row controls" },
          button(say("accept"), "Enter", accept, { class: "main", id: "accept" }),
          button(say(view.replaces ? "cancel" : isWord ? "depends" : "skip"), "Space", actions.Space),
          !view.replaces && button(say("undo"), "⌫", undoLast, { disabled: !shell.saved.length }),
          element("span", { class: "grow" }),
          isText && button(say(isWide() ? "less" : "more"), "M", actions.KeyM, { class: "quiet" }),
          !classes && button(say("open"), "D", actions.KeyD, { class: "quiet" }))),
      isText && editingHints()));
  }

  function keys(event) {
    const label = typeOfKey(event);
    const action = label === undefined ? actions[event.code] : () => choose(label);
    if (action && !event.repeat) attempt(action);
    return Boolean(action) || (!classes && !isWord && editor.keys(event));
  }

  return { name: "ask", draw, keys };
}
