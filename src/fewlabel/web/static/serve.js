// The home page of `fewlabel serve`, where one pastes text and sees the model's result.

import { callInto } from "./calling.js";
import { element, hueOf } from "./common.js";

const percent = (share) => `${Math.round(100 * share)}%`;

function entities(text, spans, hue) {
  const characters = [...text]; // Offsets count code points, but JavaScript strings count UTF-16 units.
  const slice = (from, to) => characters.slice(from, to).join("");
  const marked = spans.map((span, k) => [
    slice(spans[k - 1]?.end ?? 0, span.start),
    element("mark", { hue: hue(span.label), "data-label": span.label, title: percent(span.score) }, slice(span.start, span.end))]);
  const row = (tag, cells) => element("tr", {}, cells.map((cell) => element(tag, {}, cell)));
  return [
    element("div", { class: "found", dir: "auto" }, marked, slice(spans.at(-1)?.end ?? 0)),
    spans.length
      ? element("table", {}, row("th", ["Text", "Type", "Confidence"]), spans.map((span) => row("td", [span.text, span.label, percent(span.score)])))
      : element("p", { class: "soft" }, "No entities were found.")];
}

function form({ kind, types }) {
  const hue = (label) => hueOf(types.indexOf(label));
  const isTagger = kind === "tagger";
  const input = element("textarea", { rows: 7, dir: "auto", placeholder: "Paste some text", "aria-label": "Text", spellcheck: "false" });
  const result = element("section", { class: "card stack", id: "result", hidden: true });

  function send() {
    const text = input.value;
    result.hidden = false;
    callInto(result, isTagger ? "/extract" : "/classify", { text }, (reply) => isTagger
      ? entities(text, reply.spans, hue)
      : element("div", { class: "found" }, element("mark", { hue: hue(reply.label) }, reply.label), ` ${percent(reply.score)}`));
  }

  input.addEventListener("keydown", (event) => event.key === "Enter" && (event.ctrlKey || event.metaKey) && send());
  return [
    element("section", { class: "card stack" }, input,
      element("div", { class: "row" },
        element("button", { class: "main", onclick: send }, isTagger ? "Find entities" : "Classify", element("kbd", {}, "Ctrl Enter")),
        types.slice(0, 30).map((type) => element("mark", { hue: hue(type) }, type)))),
    result];
}

callInto(document.querySelector("main"), "/model", undefined, form);
