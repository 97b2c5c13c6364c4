// The span editor: draws a passage and lets the person change its spans by mouse or keyboard.
// Positions count the server's tokens, so a span can never split a character.

import { element, fill } from "./common.js";
import { hue, isBusy } from "./shell.js";

const overlaps = (span, first, end) => span.first < end && first < span.end;

// Convert a range of characters to [first, end] in tokens, clipped to the passage.
export function tokensOf({ tokens }, [start, stop]) {
  return [tokens.findLastIndex((token) => token[1] <= start) + 1, tokens.findLastIndex((token) => token[0] < stop) + 1];
}

export class Editor {
  // `covered` holds the tokens that the answer will cover: those asked about, and those edited.
  // `chosen` is the selection: one of `spans`, or a range of tokens with no label.
  constructor(passage, { low, high, first, end, asked, className }, onChange) {
    Object.assign(this, { passage, low, high, onChange, limits: [low, high], isChanged: false });
    this.spans = passage.spans.map((span) => ({ ...span }));
    this.covered = new Set();
    for (const [from, to] of asked) this.cover(from, to);
    this.chosen = this.spanAt(first) ?? { first, end, label: null };
    this.node = element("div", { class: className, dir: "auto", onpointerdown: (event) => this.drag(event) });
  }

  spanAt(token) {
    return this.spans.find((span) => overlaps(span, token, token + 1));
  }

  // Add tokens to the answer, with the whole of any span that they overlap.
  cover(first, end) {
    for (const span of this.spans.filter((each) => overlaps(each, first, end))) {
      [first, end] = [Math.min(first, span.first), Math.max(end, span.end)];
    }
    for (let token = first; token < end; token++) this.covered.add(token);
  }

  // Return the marks and the selection, for `restore`.
  draft() {
    return { ...this.result(), selection: this.characters(this.chosen.first, this.chosen.end) };
  }

  // Restore a draft or an answer. It covers exactly what it did, whatever the model guesses now.
  restore({ stretches, spans, selection }) {
    this.covered.clear();
    const runs = stretches.map((stretch) => tokensOf(this.passage, stretch));
    this.spans = this.spans.filter((span) => !runs.some((run) => overlaps(span, ...run)));
    for (const span of spans) {
      const [first, end] = tokensOf(this.passage, span);
      if (first < end) this.spans.push({ first, end, label: span[2], source: "answer" });
    }
    for (const run of runs) this.cover(...run);
    const [first, end] = selection ? tokensOf(this.passage, selection) : [this.chosen.first, this.chosen.first + 1];
    const span = this.spanAt(first);
    const isSelected = span && (!selection || (span.first === first && span.end === end));
    this.chosen = isSelected ? span : { first, end, label: null };
  }

  dropOtherGuesses() {
    this.spans = this.spans.filter((span) => span.source === "answer" || this.covered.has(span.first));
  }

  // Add the selection to the spans, replacing any that it overlaps.
  applySelection() {
    const { chosen } = this;
    this.cover(chosen.first, chosen.end);
    this.spans = this.spans.filter((span) => span !== chosen && !overlaps(span, chosen.first, chosen.end));
    chosen.source = "answer";
    this.isChanged = true;
    if (chosen.label) this.spans.push(chosen);
  }

  setLabel(label) {
    this.chosen.label = label;
    this.applySelection();
    this.onChange();
  }

  moveBound(bound, step) {
    const { chosen } = this;
    const moved = { ...chosen, [bound]: chosen[bound] + step };
    if (moved.first < 0 || moved.first >= moved.end || moved.end > this.passage.tokens.length) return;
    const isInTheWay = (span) => span !== chosen && span.source === "answer" && overlaps(span, moved.first, moved.end);
    if (chosen.label && this.spans.some(isInTheWay)) return; // The move would delete the neighbouring mark.
    if (chosen.label) this.cover(chosen.first, chosen.end);
    chosen[bound] += step;
    if (chosen.label) this.applySelection();
    this.onChange();
  }

  choose(first, end = first + 1) {
    if (first < 0 || end > this.passage.tokens.length) return;
    this.chosen = (end - first === 1 && this.spanAt(first)) || { first, end, label: null };
    this.onChange();
  }

  // A drag that overlaps the selected span changes its bounds. Any other drag makes a new selection.
  drag(event) {
    const tokenAt = ({ clientX, clientY }) =>
      Number(document.elementFromPoint(clientX, clientY)?.closest("[data-token]")?.dataset.token ?? NaN);
    const start = tokenAt(event);
    if (event.button || isBusy || Number.isNaN(start)) return;
    const before = this.chosen;
    const anchor = event.shiftKey ? (start < before.first ? before.end - 1 : before.first) : start;
    let reached;
    const reach = (token) => {
      if (Number.isNaN(token) || token === reached) return;
      reached = token;
      this.chosen = { first: Math.min(anchor, token), end: Math.max(anchor, token) + 1, label: null };
      this.draw();
    };
    const listening = new AbortController();
    const finish = () => {
      listening.abort();
      if (!this.node.isConnected) return; // The screen changed during the drag.
      const { first, end } = this.chosen;
      if (end - first === 1 && !event.shiftKey) this.choose(first);
      else if (before.label && overlaps(before, first, end)) this.setLabel(before.label);
      else this.onChange();
    };
    addEventListener("pointermove", (moved) => reach(tokenAt(moved)), { signal: listening.signal });
    for (const name of ["pointerup", "pointercancel"]) addEventListener(name, finish, { signal: listening.signal });
    reach(start);
  }

  // Handle an arrow key, and return whether the key was handled.
  keys(event) {
    const step = { ArrowLeft: -1, ArrowRight: 1 }[event.code];
    if (step) this.moveBound(event.shiftKey ? "first" : "end", step);
    else if (event.code === "ArrowUp") this.choose(this.chosen.first - 1);
    else if (event.code === "ArrowDown") this.choose(this.chosen.end);
    else return false;
    return true;
  }

  characters(first, end) {
    return [this.passage.tokens[first][0], this.passage.tokens[end - 1][1]];
  }

  result() {
    const runs = [];
    for (const token of [...this.covered].sort((a, b) => a - b)) {
      if (runs.at(-1)?.[1] === token) runs.at(-1)[1]++;
      else runs.push([token, token + 1]);
    }
    const spans = this.spans.filter((span) => this.covered.has(span.first)).sort((a, b) => a.first - b.first);
    return {
      document: this.passage.document,
      stamp: this.passage.stamp,
      stretches: runs.map((run) => this.characters(...run)),
      spans: spans.map((span) => [...this.characters(span.first, span.end), span.label]),
    };
  }

  draw() {
    const { tokens, known } = this.passage;
    const { chosen, covered } = this;
    // Widen the view to show marks beyond the usual context, with two more tokens.
    const [least, most] = [Math.min(chosen.first, ...covered), Math.max(chosen.end - 1, ...covered)];
    let low = least < this.low ? Math.max(0, least - 2) : this.low;
    let high = most >= this.high ? Math.min(tokens.length, most + 3) : this.high;
    [low, high] = [this.spanAt(low)?.first ?? low, this.spanAt(high - 1)?.end ?? high];
    // Every span is drawn, since any may be saved. A selection with no label is drawn around and inside them.
    const marks = new Map(this.spans.map((span) => [span.first, span]));
    const inside = new Set();
    for (let token = chosen.first, run; token < chosen.end && !this.spans.includes(chosen); token++) {
      if (this.spanAt(token)) inside.add(token);
      else if (run?.end === token) run.end++;
      else marks.set(token, (run = { first: token, end: token + 1, label: null }));
    }
    const piece = (text, token, next) => {
      const state = covered.has(token) && covered.has(next) ? "covered" : known[token] && known[next] ? "known" : null;
      const classes = [state, inside.has(token) && inside.has(next) && "inside"].filter(Boolean);
      return element("span", { class: classes.join(" ") || null, "data-token": token }, text);
    };
    const gap = (token) => tokens[token][3] && piece(tokens[token][3], token, token + 1);
    const children = [low > 0 && "… "];
    for (let token = low; token < high; ) {
      const span = marks.get(token);
      const end = Math.min(high, span?.end ?? token + 1);
      const words = [];
      for (; token < end; token++) words.push(piece(tokens[token][2], token, token), token + 1 < end && gap(token));
      const classes = span?.label ? [span === chosen && "chosen", span.source !== "answer" && "guess"] : ["chosen", "bare"];
      const properties = { class: classes.filter(Boolean).join(" "), hue: hue(span?.label), "data-label": span?.label };
      children.push(span ? element("mark", properties, words) : words, end < high && gap(end - 1));
    }
    fill(this.node, children, high < tokens.length && " …");
    if (!this.node.classList.contains("page")) this.node.classList.toggle("long", high - low > 45);
    return this.node;
  }
}
