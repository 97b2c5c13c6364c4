// Calls a route from the pages of `fewlabel serve` and draws the reply, or a form if a token is needed.

import { call, element, fill } from "./common.js";

export async function callInto(target, path, body, draw) {
  try {
    fill(target, draw(await call(path, body)));
  } catch (error) {
    const input = element("input", { type: "password", class: "grow", "aria-label": "Token", placeholder: "Token", autocomplete: "off" });
    const onsubmit = (event) => {
      event.preventDefault();
      localStorage.setItem("token", input.value.trim());
      callInto(target, path, body, draw);
    };
    fill(target, error.status === 401
      ? element("form", { class: "row", onsubmit }, "This server needs its token.", input, element("button", { class: "main" }, "Use"))
      : element("p", { class: "danger", role: "alert" }, error.message));
  }
}
