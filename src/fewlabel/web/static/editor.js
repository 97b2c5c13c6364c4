// A passage whose spans can be changed. It counts in the server's tokens, so it splits no character.

import { element, fill } from "./common.js";
import { hue, isBusy } from "./shell.js";

const overlaps = (span, first, end) => span.first < end && first < span.end;

// The first token and the end of a stretch of characters, as far as the passage has it.
export function tokensOf({ tokens }, [start, stop]) {
  return [tokens.findLastIndex((token) => token[1] <= start) + 1, tokens.findLastIndex((token) => token[0] < stop) + 1];
}

export class Editor {
  // `vouched` are the tokens that the answer will cover: those asked about, and those touched.
  constructor(passage, { low, high, first, end, asked, className }, onChange) {
    Object.assign(this, { passage, low, high, onChange, limits: [low, high], isChanged: false });
    this.spans = passage.spans.map((span) => ({ ...span }));
    this.vouched = new Set();
    for (const [from, to] of asked) this.vouch(from, to);
    this.chosen = this.spanAt(first) ?? { first, end, label: null };
    this.node = element("div", { class: className, dir: "auto", onpointerdown: (event) => this.drag(event) });
  }

  spanAt(token) {
    return this.spans.find((span) => overlaps(span, token, token + 1));
  }

  // A span is vouched for whole or not at all.
  vouch(first, end) {
    for (const span of this.spans.filter((each) => overlaps(each, first, end))) {
      [first, end] = [Math.min(first, span.first), Math.max(end, span.end)];
    }
    for (let token = first; token < end; token++) this.vouched.add(token);
  }

  // Puts back what `result` gave.
  restore({ stretches, spans }) {
    const runs = stretches.map((stretch) => tokensOf(this.passage, stretch));
    this.spans = this.spans.filter((span) => !runs.some((run) => overlaps(span, ...run)));
    for (const span of spans) {
      const [first, end] = tokensOf(this.passage, span);
      if (first < end) this.spans.push({ first, end, label: span[2], source: "answer" });
    }
    for (const run of runs) this.vouch(...run);
    const { first } = this.chosen;
    this.chosen = this.spanAt(first) ?? { first, end: first + 1, label: null };
  }

  dropOtherGuesses() {
    this.spans = this.spans.filter((span) => span.source === "answer" || this.vouched.has(span.first));
  }

  // Puts the chosen stretch among the spans, in place of any that it covers.
  settle() {
    const { chosen } = this;
    this.vouch(chosen.first, chosen.end);
    this.spans = this.spans.filter((span) => span !== chosen && !overlaps(span, chosen.first, chosen.end));
    chosen.source = "answer";
    this.isChanged = true;
    if (chosen.label) this.spans.push(chosen);
  }

  setLabel(label) {
    this.chosen.label = label;
    this.settle();
    this.onChange();
  }

  moveBound(bound, step) {
    const { chosen } = this;
    const moved = { ...chosen, [bound]: chosen[bound] + step };
    if (moved.first < 0 || moved.first >= moved.end || moved.end > this.passage.tokens.length) return;
    const isInTheWay = (span) => span !== chosen && span.source === "answer" && overlaps(span, moved.first, moved.end);
    if (chosen.label && this.spans.some(isInTheWay)) return; // It would wipe out the mark beside it.
    if (chosen.label) this.vouch(chosen.first, chosen.end);
    chosen[bound] += step;
    if (chosen.label) this.settle();
    this.onChange();
  }

  choose(first, end = first + 1) {
    if (first < 0 || end > this.passage.tokens.length) return;
    this.chosen = (end - first === 1 && this.spanAt(first)) || { first, end, label: null };
    this.onChange();
  }

  // A drag that starts or ends on the chosen span redraws it; any other makes a new stretch.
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
      if (!this.node.isConnected) return; // Another screen has come meanwhile.
      const { first, end } = this.chosen;
      if (end - first === 1 && !event.shiftKey) this.choose(first);
      else if (before.label && overlaps(before, first, end)) this.setLabel(before.label);
      else this.onChange();
    };
    addEventListener("pointermove", (moved) => reach(tokenAt(moved)), { signal: listening.signal });
    for (const name of ["pointerup", "pointercancel"]) addEventListener(name, finish, { signal: listening.signal });
    reach(start);
  }

  // Returns whether the key was one of its own.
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
    for (const token of [...this.vouched].sort((a, b) => a - b)) {
      if (runs.at(-1)?.[1] === token) runs.at(-1)[1]++;
      else runs.push([token, token + 1]);
    }
    const spans = this.spans.filter((span) => this.vouched.has(span.first)).sort((a, b) => a.first - b.first);
    return {
      document: this.passage.document,
      stamp: this.passage.stamp,
      stretches: runs.map((run) => this.characters(...run)),
      spans: spans.map((span) => [...this.characters(span.first, span.end), span.label]),
    };
  }

  draw() {
    const { tokens, known } = this.passage;
    const { chosen, vouched } = this;
    // Whatever is marked past the usual context is shown, with a little of its own.
    const [least, most] = [Math.min(chosen.first, ...vouched), Math.max(chosen.end - 1, ...vouched)];
    let low = least < this.low ? Math.max(0, least - 2) : this.low;
    let high = most >= this.high ? Math.min(tokens.length, most + 3) : this.high;
    [low, high] = [this.spanAt(low)?.first ?? low, this.spanAt(high - 1)?.end ?? high];
    // Every span is drawn, since any may be saved. Chosen words with no type go around and inside them.
    const marks = new Map(this.spans.map((span) => [span.first, span]));
    const inside = new Set();
    for (let token = chosen.first, run; token < chosen.end && !this.spans.includes(chosen); token++) {
      if (this.spanAt(token)) inside.add(token);
      else if (run?.end === token) run.end++;
      else marks.set(token, (run = { first: token, end: token + 1, label: null }));
    }
    const piece = (text, token, next) => {
      const state = vouched.has(token) && vouched.has(next) ? "vouched" : known[token] && known[next] ? "known" : null;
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
