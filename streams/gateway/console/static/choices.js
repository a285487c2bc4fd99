// Which list to ask for: a placement, an intent, and the page that the shopper is on.

import { choose, chosen } from "./address.js";
import { cartNow } from "./cart.js";
import { nameOf } from "./items.js";
import { byId, element, fill } from "./page.js";
import { INTENTS, counted, percent } from "./words.js";

let placements = [];

export function usePlacements(found) {
  placements = found;
}

// A link may name a choice that is no longer on offer. It is shown all the same, since the request will carry it.
function showSelect(id, options) {
  const value = chosen()[id];
  const all = options.some(([offered]) => offered === value) ? options : [...options, [value, value]];
  fill(id, ...all.map(([offered, text]) => element("option", { value: offered }, text)));
  byId(id).value = value;
}

function describe({ id, intent, count, min_chance, repeats, rules, on, starts, ends }) {
  const facts = [
    intent && INTENTS[intent].toLowerCase(),
    count && `up to ${counted(count, "item")}`,
    min_chance && `only items with a chance of ${percent(min_chance)} or more`,
    repeats && `repeat purchases: ${repeats}`,
    rules && `own rules: ${rules.map((rule) => `${rule.id} (${rule.type})`).join(", ")}`,
    on && `streamed after each ${on.join(" or ")}`,
    starts && `starts ${starts}`,
    ends && `ends ${ends}`,
  ].filter(Boolean);
  return `${id}: ${facts.join(" · ") || "the same settings as the main list"}`;
}

export function showChoices() {
  const placement = placements.find(({ id }) => id === chosen().placement);
  showSelect("placement", [["", "Main list"], ...placements.map(({ id }) => [id, id])]);
  showSelect("intent", [["", "As configured"], ...Object.entries(INTENTS)]);
  showSelect("item", [["", "The cart"], ...cartNow().map((id) => [id, `Product: ${nameOf(id)}`])]);
  fill("placement-facts", placement && describe(placement));
}

for (const id of ["placement", "intent", "item"]) {
  byId(id).addEventListener("change", ({ target }) => choose({ [id]: target.value }));
}
