// Elements and calls. Text reaches the page only as text nodes, and the policy forbids parsing it as HTML.

export const byId = (id) => document.getElementById(id);

export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter(Boolean));
  return made;
}

export const span = (className, ...children) => element("span", { className }, ...children);
export const nameOf = (product) => product.title || product.item_id;

export function fill(id, children, whenEmpty) {
  const parent = byId(id);
  const note = element(parent.tagName === "DIV" ? "span" : "li", { className: "empty" }, whenEmpty);
  parent.replaceChildren(...(children.length || !whenEmpty ? children : [note]));
}

let key = ""; // Kept nowhere else, so it goes with the page.
const troubles = new Map();

export function useKey(given) {
  key = given.trim();
}

// Gives the answer, or null if there was trouble or a later call to the same path has been made since.
const latest = new Map();
export async function call(path, body) {
  const turn = Symbol();
  latest.set(path, turn);
  let answer = null;
  let trouble = "";
  try {
    const response = await fetch(`console/${path}`, {
      method: body ? "POST" : "GET",
      headers: { "Content-Type": "application/json", ...(key && { Authorization: `Bearer ${key}` }) },
      body: body && JSON.stringify(body),
    });
    const said = await response.json();
    const locked = response.status === 401 || (response.status === 403 && key !== "");
    byId("unlock").hidden = !locked;
    document.querySelector("main").hidden = locked;
    if (response.ok) answer = said;
    else if (key || !locked) trouble = said.error;
  } catch {
    trouble = "The gateway does not answer.";
  }
  if (latest.get(path) !== turn) return null;
  troubles.set(path, trouble);
  byId("trouble").textContent = [...troubles.values()].find(Boolean) ?? "";
  byId("trouble").hidden = !byId("trouble").textContent;
  return answer;
}
