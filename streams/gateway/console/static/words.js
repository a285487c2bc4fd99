// The API's codes and numbers, in a merchandiser's words.

export const INTENTS = {
  complements: "Goes with it",
  next: "Likely to be added next",
  for_you: "For this shopper's next order",
  similar: "Similar items",
};

// For each reason: its label, and the words that lead to the item named in `because`.
const REASONS = {
  bought_together: ["Bought together", "with"],
  bought_next: ["Often bought next", "after"],
  viewed_together: ["Viewed together", "with"],
  viewed_instead: ["Viewed as an alternative", "to"],
  complementary_category: ["Its category goes", "with"],
  same_type: ["Same type of product", "as"],
  buy_again: ["Bought before", "and goes with"],
  goes_with_usual: ["Goes with what they usually buy", "and with"],
  recently_viewed: ["Viewed lately", "and goes with"],
  goes_with_viewed: ["Goes with what they viewed", "and with"],
  graph_neighbour: ["Found in similar orders", "to those with"],
  poincare_neighbour: ["Close on the item map", "to"],
  embedding_neighbour: ["Related", "to"],
  new_item: ["New in the shop", "and may go with"],
  pinned: ["Pinned by a rule", "and goes with"],
  popular: ["Best seller, to fill the list", "shown with"],
};

const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);

export const reasonWords = (reason) => REASONS[reason] ?? [capital(reason.replaceAll("_", " ")), "because of"];

export const sentence = (text) => capital(text).replace(/(?<![.!?])$/, ".");

// Rewords a refusal or a dead letter's cause, which may be in the terms of a JSON decoder.
export function plainly(message) {
  const reworded = message
    .replace(/^(.*) - at `\$\.?(.*)`$/s, (_, fault, field) => `in the field \`${field}\`: ${fault}`)
    .replace("Object missing required field", "it lacks the field")
    .replace(/Expected `(array|str)` of length >= 1$/, "it is empty")
    .replace("JSON is malformed", "it is not valid JSON")
    .replace(/`(str|int|array)`/g, (_, type) => ({ str: "text", int: "a whole number", array: "a list" })[type])
    .replace(/`([^`]*)`/g, "“$1”");
  return sentence(reworded);
}

const formatter = (options) => new Intl.NumberFormat(undefined, options).format;
export const whole = formatter({ maximumFractionDigits: 0 });
export const compact = formatter({ notation: "compact", maximumFractionDigits: 1 });
export const decimal = formatter({ minimumFractionDigits: 2, maximumFractionDigits: 2 });
export const rounded = formatter({ maximumSignificantDigits: 3 });
export const percent = formatter({ style: "percent", maximumSignificantDigits: 2 });
export const change = formatter({ style: "percent", maximumFractionDigits: 1, signDisplay: "exceptZero" });

export const counted = (count, noun) => `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;
export const chanceWords = (chance) => (chance < 0.001 ? `under ${percent(0.001)}` : percent(chance));
export const moment = (ms) => new Date(ms).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "medium" });

export function ago(seconds) {
  const units = [[86400, "days"], [3600, "h"], [60, "min"]];
  const [size, unit] = units.find(([size]) => seconds >= 2 * size) ?? [1, "s"];
  return `${Math.max(Math.round(seconds / size), 0)} ${unit} ago`;
}
