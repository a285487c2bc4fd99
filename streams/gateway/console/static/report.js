// What each placement earns, day by day, and how an experiment's arms compare.

import { choose, chosen } from "./address.js";
import { barsByDay, dayName, intervalBar } from "./charts.js";
import { call, loader } from "./gateway.js";
import { byId, element, fill, note, setField, span, table } from "./page.js";
import { change, counted, decimal, percent, whole } from "./words.js";

const PATIENCE_SECONDS = 300;
const TIME_ZONE = Intl.DateTimeFormat().resolvedOptions().timeZone;

// For each figure: its field, its name, and how its values are written.
const DAILY = [
  ["impressions", "Impressions", whole],
  ["clicks", "Clicks", whole],
  ["attach_rate", "Attach rate", percent],
  ["revenue", "Attributed revenue", decimal],
  ["filler_share", "Filler share", percent],
];
const BY_ARM = [
  ["click_rate", "Click rate", percent],
  ["attach_rate", "Attach rate", percent],
  ["conversion", "Conversion", percent],
  ["items_per_order", "Items per order", decimal],
  ["order_value", "Order value", decimal],
  ["revenue_per_shopper", "Revenue per shopper", decimal],
];

let shown = null; // The query of the report that is on the page, or on its way.

const written = (value, format) => (value === null ? "–" : format(value));
const withInterval = (figure, format) =>
  figure ? `${format(figure.value)} (${format(figure.low)} to ${format(figure.high)})` : "–";
const card = (title, ...children) => element("section", { class: "card" }, element("h2", {}, ...title), ...children);

// All placements share each figure's axes, so that their bars can be compared.
function placementCard({ placement, total, days }, everyDay) {
  const name = placement ?? "Main list";
  const dates = everyDay.map(({ day }) => day).sort();
  const charts = DAILY.map(([field, title, format]) => {
    const bars = barsByDay({
      label: `${title} of ${name}, by day`,
      values: days.filter((day) => day[field] !== null).map((day) => [day.day, day[field]]),
      first: dates[0],
      last: dates.at(-1),
      top: everyDay.reduce((top, day) => Math.max(top, day[field]), 0),
      format,
    });
    return element("figure", {}, element("figcaption", {}, title, element("b", {}, written(total[field], format))), bars);
  });
  const rows = days.map((day) => [dayName(day.day), ...DAILY.map(([field, , format]) => written(day[field], format))]);
  const numbers = table(`${name}, by day`, ["Day", ...DAILY.map(([, title]) => title)], rows);
  const details = element("details", {}, element("summary", {}, "The numbers, by day"), numbers);
  return card([name], element("div", { class: "charts" }, ...charts), details);
}

function liftChart({ arm, lift }, control) {
  const figures = BY_ARM.filter(([field]) => lift?.[field]);
  const reach = Math.max(0.01, ...figures.flatMap(([field]) => [-lift[field].low, lift[field].high]));
  const lines = figures.map(([field, title]) => {
    const text = withInterval(lift[field], change);
    return element("li", {}, span("", title), intervalBar({ label: `${title}: ${text}`, ...lift[field], reach }), span("", text));
  });
  const chart = lines.length ? element("ul", { class: "lifts" }, ...lines) : note("Too few shoppers to compare yet.");
  return element("div", {}, element("h3", {}, `Lift of the arm “${arm}” over “${control}”`), chart);
}

function experimentCard({ experiment, control, arms }) {
  const headings = ["Figure", ...arms.map(({ arm, shoppers }) => `${arm}, ${counted(shoppers, "shopper")}`)];
  const rows = BY_ARM.map(([field, title, format]) => [title, ...arms.map((arm) => withInterval(arm[field], format))]);
  return card(
    [`Experiment ${experiment}`],
    ...arms.filter(({ arm }) => arm !== control).map((arm) => liftChart(arm, control)),
    note("Ranges are 95% intervals. Where one crosses the line at zero, the difference may be chance."),
    table(`The arms of ${experiment}`, headings, rows),
  );
}

function show({ placements, experiment }) {
  const everyDay = placements.flatMap(({ days }) => days);
  const none = "No list was reported as shown on these days. Pages report one with an “impression” event.";
  fill("report-state", everyDay.length ? `Days are in the time zone ${TIME_ZONE}.` : none);
  fill("report", ...placements.map((found) => placementCard(found, everyDay)), experiment && experimentCard(experiment));
}

function showFailure(message) {
  shown = null;
  fill("report-state", span("bad", message));
}

const reload = loader((query) => call(`v1/report?${query}`, undefined, PATIENCE_SECONDS), show, showFailure);

export async function refreshReport() {
  const { from, to } = chosen();
  setField("from", from);
  setField("to", to);
  const query = `${new URLSearchParams({ ...(from && { from }), ...(to && { to }), timezone: TIME_ZONE })}`;
  if (query === shown) return;
  shown = query;
  fill("report");
  fill("report-state", "Reading the events…");
  await reload(query);
}

byId("period").addEventListener("submit", (event) => {
  event.preventDefault();
  shown = null;
  choose({ from: byId("from").value, to: byId("to").value });
  refreshReport();
});
