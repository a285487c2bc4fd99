// Everything that the operator has chosen is in the page's address, so a reload, a copied link and Back all keep it.
// It comes after the "#", which browsers send to no server, so no proxy logs a shopper's id.

const FIELDS = ["view", "user", "today", "placement", "intent", "item", "why", "words", "from", "to"];

// A field that is not in the address is "". `cart` is a list of item ids, or null for the shopper's own cart.
export function chosen() {
  const given = new URLSearchParams(location.hash.slice(1));
  const cart = given.has("cart") ? [...new Set(given.getAll("cart").filter(Boolean))] : null;
  return { ...Object.fromEntries(FIELDS.map((name) => [name, given.get(name) ?? ""])), cart };
}

export function addressWith(changes) {
  const { cart, ...fields } = { ...chosen(), ...changes };
  const address = new URLSearchParams(Object.entries(fields).filter(([, value]) => value));
  if (cart) for (const id of cart.length ? cart : [""]) address.append("cart", id);
  return `#${address}`;
}

// With `replace`, the change is no step for Back to undo.
export function choose(changes, { replace = false } = {}) {
  const address = addressWith(changes);
  if (address === addressWith({})) return;
  history[replace ? "replaceState" : "pushState"](null, "", address);
  dispatchEvent(new HashChangeEvent("hashchange"));
}
