// The shopper and their cart. It is the shopper's own cart until the operator changes it, and a trial cart from then on.

import { choose, chosen } from "./address.js";
import { nameLine, nameOf } from "./items.js";
import { button, byId, element, fill, note, setField, span } from "./page.js";
import { counted, moment } from "./words.js";

const MOST_ITEMS = 100; // The API's limit.
const NOTICE_MS = 6000;

let loaded = null; // What the gateway last said about a shopper, with their id as `user`.
let noticeTimer;

export function useShopper(shopper) {
  loaded = shopper;
}

const shopperNow = () => (loaded?.user === chosen().user ? loaded : null);
export const ownCart = (shopper) => shopper?.cart.map((product) => product.item_id).slice(-MOST_ITEMS) ?? [];
export const cartNow = () => chosen().cart ?? ownCart(shopperNow());

function setCart(cart) {
  choose({ cart, item: cart?.includes(chosen().item) ? chosen().item : "" });
}

export function add(id) {
  const cart = cartNow();
  if (cart.includes(id)) return notify(`${nameOf(id)} is already in the cart.`);
  if (cart.length >= MOST_ITEMS) return notify(`The cart is full: it holds ${MOST_ITEMS} items.`);
  setCart([...cart, id]);
  notify(`Added ${nameOf(id)}. The cart has ${counted(cart.length + 1, "item")}.`);
}

export const addButton = (id) => button(`add ${id}`, "Add", () => add(id), `Add ${nameOf(id)} to the cart`);

// On a phone the cart and the list are off the screen while an item is being added.
function notify(text) {
  const goToList = () => {
    byId("list").focus();
    byId("list").scrollIntoView();
  };
  fill("notice", span("", text), button("see", "See the list", goToList));
  clearTimeout(noticeTimer);
  noticeTimer = setTimeout(() => fill("notice"), NOTICE_MS);
}

function about(user, shopper) {
  if (!user) return "A stranger, with no history.";
  if (!shopper) return `Shopper ${user} has not been loaded yet.`;
  if (shopper.merged_into) return `Shopper ${user} was merged into ${shopper.merged_into}.`;
  if (!shopper.latest) return `Nothing is on record for ${user}.`;
  return `Shopper ${user} has ${counted(shopper.orders, "order")} on record. Last seen ${moment(shopper.latest)}.`;
}

function favouriteLine([{ item_id: id }, orders]) {
  return element("li", {}, element("div", { class: "item" }, nameLine(id)), span("detail", `${orders} orders`), addButton(id));
}

function cartLine(id) {
  const remove = () => setCart(cartNow().filter((other) => other !== id));
  const removeButton = button(`remove ${id}`, "Remove", remove, `Remove ${nameOf(id)} from the cart`);
  return element("li", {}, element("div", { class: "item" }, nameLine(id)), removeButton);
}

export function showCart() {
  const { user, today, cart: trial } = chosen();
  const [shopper, cart] = [shopperNow(), cartNow()];
  setField("user", user);
  fill("about", about(user, shopper));
  byId("today").checked = Boolean(today);
  byId("today-choice").hidden = !shopper?.latest;
  byId("usual").hidden = !shopper?.favourites.length;
  fill("favourites", ...(shopper?.favourites ?? []).map(favouriteLine));

  fill("whose-cart", !trial && cart.length ? `shopper ${user}'s own` : "a trial: no event is sent");
  fill("cart", ...cart.map(cartLine));
  fill(
    "cart-actions",
    cart.length ? button("empty", "Empty the cart", () => setCart([])) : note("Empty. Add something from the catalogue."),
    trial && ownCart(shopper).length && button("own", "Use their own cart", () => setCart(null)),
  );
}

// An id counts only once it is complete: on Enter, or on leaving the field. 167 is a shopper too, on the way to 1677.
function chooseShopper(event) {
  event.preventDefault();
  const { user, cart } = chosen();
  const typed = byId("user").value.trim();
  if (typed !== user) choose({ user: typed, ...(!cart?.length && { cart: null, item: "" }) });
}

byId("shopper").addEventListener("submit", chooseShopper);
byId("user").addEventListener("change", chooseShopper);
byId("today").addEventListener("change", (event) => choose({ today: event.target.checked ? "yes" : "" }));
