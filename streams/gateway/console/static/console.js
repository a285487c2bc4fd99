// Search the catalogue, fill a cart as any shopper, and watch the list change.

import { showDisk } from "./disk.js";
import { byId, call, element, fill, nameOf, span, useKey } from "./page.js";
import { showStatus } from "./status.js";

const POLL_MS = 2000;
const TYPING_MS = 150;

let cart = new Map();
let shopper = {}; // The `user_id` to ask as, and the `ts` of their latest event, so that an old log looks as it did.
let listed = new Set();
let drawn = "";

function details(product) {
  const price = product.price && product.price.toFixed(2);
  return [product.category?.slice(-2).join(" › "), price, `#${product.item_id}`].filter(Boolean).join(" · ");
}

function productButton(product, secondLine) {
  const name = span("name", nameOf(product), product.in_stock === false && span("tag bad", "sold out"));
  const properties = { className: "product", title: `Add to the cart: ${details(product)}`, onclick: () => add(product) };
  return element("button", properties, name, span("detail", secondLine));
}

function chip(product, className, onclick) {
  return element("button", { className: `chip ${className}`, title: details(product), onclick }, nameOf(product));
}

function add(product) {
  cart.set(product.item_id, product);
  cartChanged();
}

function remove(product) {
  cart.delete(product.item_id);
  cartChanged();
}

function cartChanged() {
  const chips = [...cart.values()].map((product) => chip(product, "carted", () => remove(product)));
  fill("cart", chips, "Empty. Pick something from the catalogue.");
  return preview();
}

async function search() {
  const found = await call("search", { words: byId("words").value });
  const line = (product) => element("li", {}, productButton(product, details(product)));
  if (found) fill("found", found.map(line), "No item matches.");
}

async function chooseShopper() {
  const id = byId("user").value.trim();
  const known = id ? await call("shopper", { user_id: id }) : { cart: [], favourites: [] };
  if (!known || id !== byId("user").value.trim()) return;
  shopper = id ? { user_id: id, ts: known.latest && new Date(known.latest).toISOString() } : {};
  const history = known.latest ? `${known.orders} orders on record` : "nothing on record";
  byId("about").textContent = !id ? "a stranger" : known.merged_into ? `merged into ${known.merged_into}` : history;
  const usual = known.favourites.map((product) => chip(product, "usual", () => add(product)));
  fill("favourites", usual.length ? [span("detail", "Often buys"), ...usual] : []);
  if (!cart.size) cart = new Map(known.cart.map((product) => [product.item_id, product]));
  await cartChanged();
}

function pickLine(pick, products, best) {
  const product = products.get(pick.item_id);
  const why = pick.because ? `with ${nameOf(products.get(pick.because))}` : details(product);
  return element(
    "li",
    { className: listed.size && !listed.has(pick.item_id) ? "new" : "" },
    productButton(product, why),
    span(`tag reason ${pick.reason}`, pick.reason.replaceAll("_", " ")),
    element("meter", { value: pick.score / best || 0, title: `score ${pick.score}` }),
  );
}

async function preview() {
  const answer = await call("preview", { ...shopper, cart: [...cart.keys()] });
  if (!answer) return;
  const { list } = answer;
  byId("made-by").textContent = `model ${list.model}${list.arm ? ` · arm ${list.arm} of ${list.experiment}` : ""}`;
  // Drawing the same again would take away the focus and any tooltip.
  if (drawn === (drawn = JSON.stringify([list.model, list.anchors, list.items]))) return;
  const products = new Map(answer.products.map((product) => [product.item_id, product]));
  const best = Math.max(...list.items.map((pick) => pick.score));
  fill("picks", list.items.map((pick) => pickLine(pick, products, best)), "The list is empty.");
  listed = new Set(products.keys());
  showDisk(answer.disk, list, add);
}

function afterTyping(id, action) {
  let timer;
  byId(id).addEventListener("input", () => {
    clearTimeout(timer);
    timer = setTimeout(action, TYPING_MS);
  });
}

async function poll() {
  if (!document.hidden) {
    const report = await call("status");
    if (report) showStatus(report);
    // The first calls fail while the gateway is locked or catching up, and a new shop has no items yet.
    if (!byId("found").querySelector("button") && !byId("words").value) await search();
    await (drawn ? preview() : chooseShopper());
  }
  setTimeout(poll, POLL_MS);
}

byId("unlock").addEventListener("submit", (event) => {
  event.preventDefault();
  useKey(byId("key").value);
  search();
  chooseShopper();
});
afterTyping("words", search);
afterTyping("user", chooseShopper);
poll();
