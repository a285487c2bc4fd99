// Making and replacing elements. Text reaches the page only as text nodes, and the policy forbids parsing it as HTML.

const CONTROLS = "button, a, summary";

export const byId = (id) => document.getElementById(id);

function build(made, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") made.addEventListener(name, value);
    else if (value !== undefined) made.setAttribute(name, value);
  }
  made.append(...children.filter(Boolean));
  return made;
}

// Among the `attributes`, a function listens to the event of that name. Children that are false or empty are left out.
export function element(tag, attributes, ...children) {
  return build(document.createElement(tag), attributes, children);
}

export function shape(tag, attributes, ...children) {
  return build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

export const span = (className, ...children) => element("span", { class: className }, ...children);
export const note = (...children) => element("p", { class: "detail" }, ...children);

// The `key` says what the button does and to what, so that its successor can take the focus after a redraw.
export function button(key, text, click, label) {
  return element("button", { type: "button", "data-key": key, "aria-label": label, click }, text);
}

export const buttonWith = (key, within = document) => within.querySelector(`[data-key="${CSS.escape(key)}"]`);

export function table(caption, headings, rows) {
  const head = element("tr", {}, ...headings.map((text) => element("th", { scope: "col" }, text)));
  const line = ([first, ...rest]) =>
    element("tr", {}, element("th", { scope: "row" }, first), ...rest.map((cell) => element("td", {}, cell)));
  const made = element("table", {}, element("thead", {}, head), element("tbody", {}, ...rows.map(line)));
  return element("div", { class: "table", role: "group", "aria-label": caption, tabindex: 0 }, made);
}

// Replaces an element's children, unless they would be the same: a redraw would drop a selection, and make a screen
// reader repeat itself. The focus stays on the same button, or else moves to the one that took its place.
export function fill(id, ...given) {
  const parent = byId(id);
  const children = given.filter(Boolean).map((child) => (typeof child === "string" ? new Text(child) : child));
  const old = parent.childNodes;
  if (children.length === old.length && children.every((child, index) => child.isEqualNode(old[index]))) return;

  const focused = document.activeElement;
  const place = [...parent.querySelectorAll(CONTROLS)].indexOf(focused);
  parent.replaceChildren(...children);
  if (place < 0) return;
  const controls = [...parent.querySelectorAll(CONTROLS)];
  const successor = buttonWith(focused.dataset.key, parent) ?? controls[place] ?? controls.at(-1);
  (successor ?? parent.closest("[tabindex]")).focus({ preventScroll: true });
}

// Sets a field from the address, but only when the address has changed, so that it never undoes what is being typed.
export function setField(id, value) {
  const field = byId(id);
  if (field.dataset.set !== value) field.value = field.dataset.set = value;
}
