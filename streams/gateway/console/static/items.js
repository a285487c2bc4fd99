// How an item is named and described, wherever it appears. The rest of the page passes item ids around.

import { element, span } from "./page.js";
import { decimal, reasonWords } from "./words.js";

const products = new Map();

export function remember(found) {
  for (const product of found) products.set(product.item_id, product);
}

export const productOf = (id) => products.get(id) ?? { item_id: id };
export const nameOf = (id) => productOf(id).title || id;

export function nameLine(id) {
  const soldOut = productOf(id).in_stock === false;
  return span("name", nameOf(id), soldOut && " ", soldOut && span("tag bad", "sold out"));
}

export function factsLine(id) {
  const { category, price } = productOf(id);
  const facts = [category?.slice(-2).join(" › "), price !== undefined && decimal(price), `#${id}`];
  return span("detail", facts.filter(Boolean).join(" · "));
}

export function reasonLine({ reason, because }) {
  const [label, link] = reasonWords(reason);
  return span("detail", element("b", { class: `reason ${reason}` }, label), because && ` ${link} ${nameOf(because)}`);
}

export const itemText = (id, ...lines) => element("div", { class: "item" }, nameLine(id), ...lines);
