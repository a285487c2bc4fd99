// The list for the chosen shopper, cart and placement, and the panels that follow from it.

import { chosen } from "./address.js";
import { addButton, ownCart, showCart, useShopper } from "./cart.js";
import { showChoices, usePlacements } from "./choices.js";
import { clearDisk, showDisk } from "./disk.js";
import { call, loader } from "./gateway.js";
import { itemText, reasonLine, remember } from "./items.js";
import { byId, element, fill, span } from "./page.js";
import { showWhy, whyButton } from "./why.js";
import { INTENTS, chanceWords } from "./words.js";

let answered = null; // The question that the list on the page answers.

const questionOf = ({ user, today, cart, placement, intent, item }) =>
  JSON.stringify([user, today, cart, placement, intent, item]);

async function load({ user, today, cart: trial, placement, intent, item, why }) {
  const [{ placements }, known] = await Promise.all([
    call("v1/placements"),
    user ? call("console/shopper", { user_id: user }) : null,
  ]);
  usePlacements(placements); // At once, so that there is a choice even if this placement is refused.
  const cart = trial ?? ownCart(known);
  const preview = await call("console/preview", {
    ...(item ? { item_id: item } : { cart }),
    user_id: user || null,
    // Asking as of the shopper's latest event makes an old log look as it did then.
    ts: known?.latest && !today ? new Date(known.latest).toISOString() : null,
    placement: placement || null,
    intent: intent || null,
    about: why ? [why] : [],
    look_up: cart,
  });
  return { ...preview, shopper: known && { ...known, user } };
}

function pickLine(pick, highestChance) {
  const id = pick.item_id;
  const chance = highestChance > 0 && span(
    "chance",
    chanceWords(pick.chance),
    element("meter", { value: pick.chance / highestChance, "aria-hidden": true }),
  );
  return element("li", {}, itemText(id, reasonLine(pick)), chance, span("actions", addButton(id), whyButton(id)));
}

function show({ list, products, explanations, disk, shopper }, choices) {
  answered = questionOf(choices);
  remember([...disk.map(([product]) => product), ...(shopper?.favourites.map(([product]) => product) ?? []), ...products]);
  useShopper(shopper);
  showCart();
  showChoices();

  const who = list.user_id ? `shopper ${list.user_id}` : "a stranger";
  const arm = list.arm ? ` · arm ${list.arm} of the experiment ${list.experiment}` : "";
  const highestChance = Math.max(...list.items.map((pick) => pick.chance));
  fill("list-title", INTENTS[list.intent ?? "complements"]);
  fill("made-for", `for ${who} · model ${list.model}${arm}`);
  fill("picks", ...list.items.map((pick) => pickLine(pick, highestChance)));
  const key = "The percentage is the chance that this shopper buys the item. The order also weighs fit, variety and rules.";
  const empty = "The list is empty, so a page would hide it. Ask “Why?” of any item in the catalogue.";
  fill("list-note", list.items.length ? highestChance > 0 && key : empty);
  fill("list-trouble");
  byId("picks").ariaBusy = false;
  showWhy(explanations[0]);
  showDisk(disk, list);
}

// A list that answers an earlier question is taken down, or it would pass for the new shopper's or the new cart's.
function showFailure(message, choices) {
  const stands = answered === questionOf(choices);
  fill("list-trouble", stands ? `${message} This list may be out of date.` : message);
  showChoices();
  showWhy(null);
  if (stands) return;
  answered = null;
  for (const id of ["picks", "made-for", "list-note"]) fill(id);
  clearDisk();
}

const reload = loader(load, show, showFailure);

export function refreshList() {
  const choices = chosen();
  byId("picks").ariaBusy = answered !== questionOf(choices);
  showCart();
  showChoices();
  return reload(choices);
}
