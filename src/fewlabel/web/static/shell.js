// What the annotation page's screens share: its state, calls to the server, buttons and notices.

import { element, fill, hueOf, request } from "./common.js";
import { say } from "./words.js";

const PAUSE_MS = 250;
const DOUBLE_CLICK_MS = 500;
let clickedAt = -Infinity;

export const newKey = () => [...crypto.getRandomValues(new Uint32Array(4))].join("-");

export const shell = {
  who: newKey(),
  progress: null,
  screen: null, // { name, draw(), keys?(event), leave?() }
  saved: [], // The ids of this tab's answers, for Undo.
  go: null,
  leaveFor: null,
  refresh: null,
};

// Each request names the project that this page shows, and the server refuses it if another is open.
export const post = (name, body) => request(`/api/${name}`, body, shell.progress ? { "Fewlabel-Project": shell.progress.project } : {});
export const api = async (name, body = {}) => (await post(name, body)).json();
export const typeNames = () => shell.progress.types.map((type) => type.name);
export const hue = (label) => hueOf(typeNames().indexOf(label));
export const show = (...children) => fill(document.querySelector("main"), ...children);

export function button(text, key, action, properties = {}) {
  const onclick = (event) => {
    if (event.detail) event.currentTarget.blur(); // Otherwise Enter would press it again.
    // Ignore a double-click's second click, which may land on a new button in the same place.
    if (event.detail > 1) return;
    if (event.detail && !isBusy) clickedAt = performance.now();
    attempt(() => action(event));
  };
  return element("button", { type: "button", onclick, ...properties }, key && element("kbd", {}, key), text);
}

let noticeTimer;

export function notify(text, { danger = false, stays = danger, choices = [] } = {}) {
  const notice = document.querySelector("#notice");
  const buttons = stays && !choices.length ? [button(say("close"), null, () => notify(null))] : choices;
  clearTimeout(noticeTimer);
  fill(notice, element("span", { class: "grow" }, text), buttons);
  notice.className = danger ? "danger" : "";
  notice.hidden = !text;
  if (!buttons.length) noticeTimer = setTimeout(() => (notice.hidden = true), 2500);
}

export function report(error) {
  if (error.status === 412) return notify(say("stale"), { danger: true, choices: [button(say("reload"), null, () => location.reload())] });
  const known = { 0: "unreachable", 401: "unauthorised", 507: "notSaved" }[error.status];
  notify(known ? say(known) : error.message, { danger: true });
}

// Await this at the end of an action, so that a key pressed twice does not also act on the next screen.
// After a click the pause is longer, because a browser counts two clicks apart if the pointer moves between them.
export const pauseInput = () =>
  new Promise((resolve) => setTimeout(resolve, Math.max(PAUSE_MS, clickedAt + DOUBLE_CLICK_MS - performance.now())));

export let isBusy = false;

// Run an action and report its failure. Other actions are ignored until it ends, so that a second
// Enter cannot answer a question that nobody has seen.
export async function attempt(action) {
  if (isBusy) return;
  try {
    const running = action();
    if (!(running instanceof Promise)) return;
    isBusy = true;
    document.body.setAttribute("aria-busy", "true");
    await running;
  } catch (error) {
    report(error);
  }
  isBusy = false;
  document.body.removeAttribute("aria-busy");
}

// Save an answer, call `then`, and resolve to whether it was saved. On failure the screen is unchanged.
export async function save(answer, then) {
  try {
    const { id, own } = await api("answer", { who: shell.who, ...answer });
    if (own && !shell.saved.includes(id)) shell.saved.push(id);
  } catch (error) {
    if (error.status !== 409) throw error;
    const mine = () => save({ ...answer, seen: 2 ** 31 - 1, replaces: null }, then);
    const theirs = () => (notify(null), then());
    const choices = [button(say("useMine"), null, mine), button(say("keepTheirs"), null, theirs)];
    notify(say("conflict"), { danger: true, choices });
    return false;
  }
  notify(null);
  await then();
  shell.refresh();
  return true;
}

// Draw runs of [text, label]. The label is a type, "" for other answered text, or null for context.
export const snippet = (runs) =>
  element("div", { dir: "auto" }, runs.map(([text, label]) =>
    label ? element("mark", { hue: hue(label), "data-label": label }, text)
      : label === "" ? element("u", {}, text) : text));
