// Keeps unsaved marks in this tab's session storage, so that they survive other screens and reloads.
// A draft holds offsets and types, and no text.

import { shell } from "./shell.js";

const storageKey = () => `drafts ${shell.progress.project}`;
const nameOf = ({ kind, document, stamp, asked, replaces }) => JSON.stringify([kind === "edit", document, stamp, asked, replaces]);
const store = (drafts) => sessionStorage.setItem(storageKey(), JSON.stringify(drafts));

// The newest draft comes first.
export const allDrafts = () => JSON.parse(sessionStorage.getItem(storageKey()) ?? "[]");

const others = (place) => allDrafts().filter((draft) => nameOf(draft) !== nameOf(place));

export const findDraft = (place) => allDrafts().find((draft) => nameOf(draft) === nameOf(place));
export const keepDraft = (draft) => store([draft, ...others(draft)]);
export const dropDraft = (place) => store(others(place));
