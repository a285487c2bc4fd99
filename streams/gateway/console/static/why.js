// "Why is this here, and why not that?", for any one item.

import { choose, chosen } from "./address.js";
import { factsLine, itemText, nameOf, reasonLine } from "./items.js";
import { button, buttonWith, byId, element, fill, note, span } from "./page.js";
import { chanceWords, rounded, sentence } from "./words.js";

let opener = null; // Where the focus goes back to: the button's key, and the panel that it was in.

export function whyButton(id) {
  const key = `why ${id}`;
  const open = ({ target }) => {
    opener = { key, panel: target.closest("section") };
    if (id !== chosen().why) fill("explanation", itemText(id, factsLine(id)));
    choose({ why: id });
    byId("why").hidden = false;
    byId("why").focus();
  };
  return button(key, "Why?", open, `Why? Explain ${nameOf(id)}`);
}

function close() {
  choose({ why: "" });
  byId("why").hidden = true;
  (opener ? (buttonWith(opener.key, opener.panel) ?? opener.panel) : byId("list")).focus();
}

// An effect is a difference of natural logarithms, which reads more easily as the factor on the score.
function featureLine({ name, value, effect, meaning }) {
  const [direction, colour] = effect > 0 ? ["Helps", "good"] : ["Hurts", "bad"];
  const text = element("div", { class: "item" }, meaning.split("\n\n")[0].replaceAll("`", ""), span("detail", `${name}: ${rounded(value)}`));
  return element("li", {}, text, span(`tag ${colour}`, `${direction} ×${Math.exp(effect).toFixed(2)}`));
}

function describe({ item_id: id, rank, kept_out, rule, boosts, reason, because, chance, features }) {
  const facts = [
    reason && reasonLine({ reason, because }),
    rank && rule && `The rule “${rule}” pins it.`,
    ...boosts.map(([boost, factor]) => `The rule “${boost}” multiplies its score by ${rounded(factor)}.`),
    chance > 0 && `The chance that this shopper buys it is ${chanceWords(chance)}.`,
  ];
  const verdict = rank ? `It is number ${rank} in the list.` : `It is not in the list. ${sentence(kept_out)}`;
  const mentionsAnchor = /anchor/.test([kept_out, ...features.map((feature) => feature.meaning)].join());
  return [
    itemText(id, factsLine(id)),
    element("p", { class: "verdict" }, verdict),
    ...facts.filter(Boolean).map((fact) => element("p", {}, fact)),
    features.length && element("h3", {}, "What moved its score, against the other items considered"),
    features.length && element("ul", { class: "rows" }, ...features.map(featureLine)),
    mentionsAnchor && note("An “anchor” is an item that the list is made for: one in the cart, or the product on the page."),
  ];
}

// Without an `explanation`, the panel is closed or else says that it has none.
export function showWhy(explanation) {
  byId("why").hidden = !chosen().why;
  fill("explanation", ...(explanation ? describe(explanation) : [note("There is no answer until the list loads.")]));
}

byId("close-why").addEventListener("click", close);
byId("why").addEventListener("keydown", (event) => event.key === "Escape" && close());
