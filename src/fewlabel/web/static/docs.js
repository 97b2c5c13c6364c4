// Draws the service's OpenAPI document as a page on which each route can be tried.

import { callInto } from "./calling.js";
import { element } from "./common.js";

const prose = (text = "") => text.split("`").map((part, k) => (k % 2 ? element("code", {}, part) : part));
const schemaOf = (holder) => holder.content["application/json"].schema;

function typeName(schema) {
  if (schema.$ref) return schema.$ref.split("/").at(-1);
  if (schema.enum) return schema.enum.map((value) => JSON.stringify(value)).join(" | ");
  const options = (schema.anyOf ?? schema.oneOf)?.filter((each) => each.type !== "null");
  if (options) return options.map(typeName).join(" | ");
  if (schema.properties) return `{${Object.entries(schema.properties).map(([name, field]) => `${name}: ${typeName(field)}`).join(", ")}}`;
  return schema.items ? `[${typeName(schema.items)}]` : schema.type ?? "any";
}

function fields({ properties = {}, required = [] }) {
  return element("table", {}, Object.entries(properties).map(([name, field]) => element("tr", {},
    element("td", {}, element("code", {}, name, required.includes(name) ? "" : "?")),
    element("td", { class: "soft" }, element("code", {}, typeName(field))),
    element("td", {}, prose(field.description)))));
}

function operation(path, method, { summary, requestBody, responses }, schemas) {
  const example = requestBody?.content["application/json"].example;
  const input = requestBody && element("textarea", { class: "code", rows: 2, "aria-label": `Body for ${path}` }, JSON.stringify(example));
  const result = element("div");
  const send = () => callInto(result, path, input && new Blob([input.value]), (reply) => element("pre", {}, JSON.stringify(reply, null, 2)));
  return element("section", { class: "card stack" },
    element("div", { class: "row" }, element("span", { class: "method" }, method.toUpperCase()), element("h2", {}, path), element("span", { class: "soft" }, summary)),
    requestBody && fields(schemas[typeName(schemaOf(requestBody))]),
    element("p", {}, "Returns ", element("code", {}, typeName(schemaOf(responses[200])))),
    input, element("div", {}, element("button", { onclick: send }, "Send")), result);
}

callInto(document.querySelector("main"), "/openapi.json", undefined, ({ info, paths, components: { schemas } }) => [
  element("p", {}, prose(info.description)),
  Object.entries(paths).map(([path, methods]) => Object.entries(methods).map(([method, details]) => operation(path, method, details, schemas))),
  element("section", { class: "card stack" }, element("h2", {}, "Objects"),
    Object.entries(schemas).filter(([name]) => !name.endsWith("Request")).map(([name, schema]) => [element("h3", {}, name), fields(schema)]))]);
