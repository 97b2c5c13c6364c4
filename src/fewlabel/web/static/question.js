// The screen that asks one question: about a passage, a word, a random check, or a text's class.

import { element } from "./common.js";
import { allDrafts, dropDraft, findDraft, keepDraft } from "./drafts.js";
import { Editor, tokensOf } from "./editor.js";
import { importCard } from "./files.js";
import { api, attempt, button, newKey, notify, save, pauseInput, shell, show, typeNames } from "./shell.js";
import { editingHints, typeOfKey, typeRow } from "./types.js";
import { askWhatToUndo, undo } from "./undo.js";
import { say } from "./words.js";

const NO_TYPE = "O";

function makeEditor(view, onChange) {
  const [part] = view.parts;
  const { first, end } = part;
  const asked = view.stretches?.length ? view.stretches.map((stretch) => tokensOf(part, stretch)) : [[first, end]];
  const editor = new Editor(part, { ...part, end: first + 1, asked, className: "passage" }, onChange);
  editor.dropOtherGuesses();
  return editor;
}

function wordInContext({ tokens, first, end }) {
  const text = (from, to) => tokens.slice(from, to).map((token) => token[2] + token[3]).join("");
  return element("div", { class: "use", dir: "auto" }, text(0, first), element("b", {}, text(first, end)), text(end));
}

function emptyScreen() {
  const draw = () => show(shell.progress.documents
    ? element("section", { class: "card stack" }, element("h2", {}, say("finished")), element("div", { class: "row" },
      button(say("export"), null, () => shell.go("files"), { class: "main" }),
      button(say("undo"), "⌫", undoLast, { disabled: !shell.saved.length })))
    : importCard(() => shell.go("ask")));
  return { name: "ask", draw, keys: (event) => event.code === "Backspace" && (event.repeat || attempt(undoLast), true) };
}

const undoLast = () => undo((view) => shell.go("ask", view.kind ? { view } : {}));

// Fetch the next question. One with unsaved marks comes before any new one.
async function nextView(check) {
  const drafts = check ? [] : allDrafts().filter((draft) => draft.kind !== "edit");
  for (const { replaces } of drafts.filter((draft) => draft.replaces)) {
    const view = await api("reopen", { id: replaces }).catch((error) => (error.status === 409 ? null : Promise.reject(error)));
    if (view) return view;
  }
  const view = await api("ask", { who: shell.who, check, drafts: drafts.filter((draft) => !draft.replaces) });
  if (!view.kind || !findDraft(placeOf(view))) drafts.forEach(dropDraft); // Every draft's question has been answered elsewhere.
  return view;
}

function placeOf({ kind, asked, replaces, parts: [{ document, stamp, tokens, first, end }] }) {
  return { kind, document, stamp, asked: asked ?? [tokens[first][0], tokens[end - 1][1]], replaces };
}

export async function questionScreen({ view, check = false } = {}) {
  view ??= await nextView(check);
  if (!view.kind) return emptyScreen();
  const [part] = view.parts;
  const { classes } = shell.progress;
  const isWord = view.kind === "word";
  const place = placeOf(view);
  const draft = findDraft(place);
  const seen = draft?.seen ?? view.revision;
  const editor = makeEditor(view, () => {
    if (editor.isChanged && !classes) keepDraft({ ...place, seen, ...editor.draft() });
    notify(null); // Close any notice, because its buttons refer to the marks before this change.
    draw();
  });
  // A check has no guesses to show, so an undone check gets back the marks of its answer.
  const marks = draft ?? (view.kind === "check" && view.undone);
  if (marks) editor.restore(marks);
  editor.isChanged = Boolean(draft);
  let wordLabel = view.label === NO_TYPE ? null : view.label;
  let sent = {}, wasWarned = false;

  // An unchanged answer is sent again with the same key, so a lost reply cannot cause two answers.
  function send(answer) {
    const body = { ...place, seen, word: view.word, ...answer };
    if (sent.text !== JSON.stringify(body)) sent = { text: JSON.stringify(body), key: newKey() };
    return save({ ...body, key: sent.key }, leave);
  }

  async function leave() {
    dropDraft(place);
    await shell.go(view.replaces ? "history" : "ask");
    await pauseInput();
  }

  function takeBack() {
    const clear = () => (dropDraft(place), shell.go("ask", { view: { ...view, undone: null } }));
    if (editor.isChanged && !classes) return askWhatToUndo(clear, !view.replaces && undoLast);
    return !view.replaces && undoLast();
  }

  function accept() {
    if (!typeNames().length) return notify(say(classes ? "firstClass" : "firstType"));
    if (classes && !editor.chosen.label) return notify(say("chooseFirst"));
    // A check starts blank, so warn once: an Enter out of habit would say that it has no entities.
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
    Space: () => (view.replaces ? leave() : send({ kind: "skip" })),
    Backspace: takeBack,
    KeyM: () => (localStorage.setItem("wide", !isWide()), draw()),
    KeyD: () => !classes && shell.go("document", { document: part.document, at: part.tokens[part.first][0] }),
  };
  Object.assign(actions, { NumpadEnter: accept, KeyA: accept, KeyS: actions.Space, KeyZ: actions.Backspace });
  if (view.replaces) actions.Escape = actions.Space;

  function stage() {
    if (isWord) return view.parts.map(wordInContext);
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
          !view.replaces && button(say("undo"), "⌫", takeBack, { disabled: !shell.saved.length && !editor.isChanged }),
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
