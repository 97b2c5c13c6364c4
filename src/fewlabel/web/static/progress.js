// Draws the side panel: the number of answers, the count of each type, and the learning curve.

import { element, fill } from "./common.js";
import { button, hue, shell } from "./shell.js";
import { language, say } from "./words.js";

const WIDTH = 260, HEIGHT = 130, LEFT = 28, BOTTOM = 18, EDGE = 7;
const NARROW = 0.12; // A flat curve is a reason to stop only if its interval is narrower than this.
const percent = (share) => Math.round(100 * share);

function plot(points) {
  const most = Math.max(1, points.at(-1).answers);
  const x = (answers) => LEFT + ((WIDTH - LEFT - EDGE) * answers) / most;
  const y = (share) => EDGE + (HEIGHT - BOTTOM - EDGE) * (1 - share);
  const path = (field, ordered = points) => ordered.map((point) => `${x(point.answers)},${y(point[field])}`).join(" ");
  return element("svg", { class: "curve", viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": say("curve") },
    [0, 0.5, 1].map((share) => [
      element("line", { x1: LEFT, x2: x(most), y1: y(share), y2: y(share) }),
      element("text", { x: LEFT - 6, y: y(share) + 4, "text-anchor": "end" }, `${percent(share)}`)]),
    element("text", { x: LEFT, y: HEIGHT - 2 }, "0"),
    element("text", { x: x(most), y: HEIGHT - 2, "text-anchor": "end" }, `${most}`),
    element("polygon", { points: `${path("high")} ${path("low", points.toReversed())}` }),
    element("polyline", { points: path("f1") }),
    element("circle", { cx: x(points.at(-1).answers), cy: y(points.at(-1).f1), r: 3.5 }));
}

function curveCard({ curve, classes, can_check: canCheck }) {
  const last = curve.points.at(-1);
  const note = curve.test ? say("onTest") : last ? say(last.high - last.low < NARROW ? "onChecks" : "fewChecks", curve.size) : canCheck ? say("needsChecks", curve.least) : say("noChecks");
  return element("section", { class: "card stack" },
    element("h3", {}, say(classes ? "accuracy" : "curve")),
    last && [
      element("div", {}, element("span", { class: "figure" }, `${percent(last.f1)} `),
        element("span", { class: "soft small" }, say("range", percent(last.low), percent(last.high)))),
      plot(curve.points)],
    element("p", { class: "soft small" }, note),
    canCheck && element("div", {}, button(say("checkNow"), null, () => shell.leaveFor("ask", { check: true }), { id: "check-now" })));
}

export function drawProgress() {
  const { progress } = shell;
  const most = Math.max(1, ...progress.types.map((type) => type.count));
  const share = (progress.labelled / progress.tokens).toLocaleString(language(), { style: "percent", maximumSignificantDigits: 2 });
  fill(document.querySelector("aside"), progress.documents > 0 && element("div", { class: "stack" },
    element("section", { class: "card stack" },
      element("div", { class: "row" }, element("h3", { class: "grow" }, say("answers")),
        element("span", { class: "badge" }, say(progress.learning ? "learning" : "learned"))),
      element("div", { class: "figure", id: "answers" }, progress.answers.toLocaleString(language())),
      progress.tokens > 0 && element("p", { class: "soft small" }, say("share", share)),
      progress.failure && element("p", { class: "danger small" }, progress.failure)),
    progress.types.length > 0 && element("section", { class: "card stack" },
      element("h3", {}, say(progress.classes ? "classes" : "entities")),
      element("div", { class: "counts" }, progress.types.map(({ name, count }) => [
        element("span", { class: "clip" }, name),
        element("div", { class: "bar", hue: hue(name), share: count / most }),
        element("span", { class: "end" }, count.toLocaleString(language()))]))),
    curveCard(progress)));
}
