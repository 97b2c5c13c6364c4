// Helpers for all pages: building elements, colours, the token, and requests.
// Text is inserted only as a text node or an attribute's value, so it is never parsed as HTML.

const HUES = [205, 35, 135, 325, 265, 60, 175, 5, 95, 235, 295, 20];
const SVG_TAGS = new Set(["svg", "line", "polygon", "polyline", "circle", "text"]);

export function element(tag, properties = {}, ...children) {
  const node = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  for (const [name, value] of Object.entries(properties)) {
    if (value === undefined || value === null) continue;
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (name === "hue") node.style.setProperty("--hue", value);
    else if (name === "share") node.style.width = `${100 * value}%`;
    else if (["disabled", "hidden", "selected"].includes(name)) node.toggleAttribute(name, value);
    else node.setAttribute(name, value);
  }
  node.append(...shown(children));
  return node;
}

const shown = (children) => children.flat(Infinity).filter((child) => child || child === 0);

export const fill = (node, ...children) => node.replaceChildren(...shown(children));

export const hueOf = (rank) => HUES[Math.max(0, rank) % HUES.length];

// Move the token from the URL's fragment to local storage, to keep it out of the address bar and history.
export function takeToken() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (token) {
    localStorage.setItem("token", token);
    history.replaceState(null, "", location.pathname);
  }
}
takeToken();

export class RequestError extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

// Send a request, and throw a RequestError if it fails. Status 0 means that the server could not be reached.
export async function request(path, body, headers = {}) {
  const token = localStorage.getItem("token");
  const response = await fetch(path, {
    method: body === undefined ? "GET" : "POST",
    headers: token ? { ...headers, Authorization: `Bearer ${token}` } : headers,
    body: body instanceof Blob ? body : JSON.stringify(body),
  }).catch((error) => {
    throw new RequestError(0, error.message);
  });
  if (!response.ok) {
    const { detail } = await response.json().catch(() => ({ detail: response.statusText }));
    throw new RequestError(response.status, detail);
  }
  return response;
}

export const call = async (path, body) => (await request(path, body)).json();
