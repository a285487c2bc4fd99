// Searching the catalogue.

import { choose, chosen } from "./address.js";
import { addButton } from "./cart.js";
import { call, loader } from "./gateway.js";
import { factsLine, itemText, remember } from "./items.js";
import { button, byId, element, fill, note, setField, span } from "./page.js";
import { whyButton } from "./why.js";
import { counted } from "./words.js";

const PAGE_ITEMS = 30;
const MOST_ITEMS = 600; // The limit of the call.
const TYPING_MS = 150;

let shown = null; // The words whose results are on the page. Null if the search has to be made again.
let typingTimer;

function foundLine({ item_id: id }) {
  return element("li", {}, itemText(id, factsLine(id)), span("actions", addButton(id), whyButton(id)));
}

function showFound({ items, more }, words, count) {
  if (words !== shown) byId("found").scrollTop = 0;
  shown = items.length ? words : null; // A new shop's items may be on their way.
  remember(items);
  fill("found", ...items.map(foundLine));
  const all = items.length ? `${counted(items.length, "item")} found.` : "No item matches.";
  fill(
    "found-count",
    note(more ? `These are the first ${items.length}, best sellers first. Add a word to narrow the search.` : all),
    more && count < MOST_ITEMS && button("more", "Show more", () => search(words, count + PAGE_ITEMS)),
  );
}

function showFailure(message) {
  shown = null;
  fill("found");
  fill("found-count", span("bad", message));
}

const search = loader((words, count) => call("console/search", { words, count }), showFound, showFailure);

export async function refreshCatalogue() {
  const { words } = chosen();
  setField("words", words);
  if (words !== shown) await search(words, PAGE_ITEMS);
}

byId("words").addEventListener("input", ({ target }) => {
  clearTimeout(typingTimer);
  typingTimer = setTimeout(() => choose({ words: target.value }, { replace: true }), TYPING_MS);
});
