// Marks that are not saved yet. They stay in this tab, through other screens and reloads.
// A draft holds offsets and types, and no text.

import { shell } from "./shell.js";

const storageKey = () => `drafts ${shell.progress.project}`;
const nameOf = ({ kind, document, stamp, asked, replaces }) => JSON.stringify([kind === "edit", document, stamp, asked, replaces]);
const store = (drafts) => sessionStorage.setItem(storageKey(), JSON.stringify(drafts));

// The latest comes first.
export const allDrafts = () => JSON.parse(sessionStorage.getItem(storageKey()) ?? "[]");

const others = (place) => allDrafts().filter((draft) => nameOf(draft) !== nameOf(place));

export const findDraft = (place) => allDrafts().find((draft) => nameOf(draft) === nameOf(place));
export const keepDraft = (draft) => store([draft, ...others(draft)]);
export const dropDraft = (place) => store(others(place));
