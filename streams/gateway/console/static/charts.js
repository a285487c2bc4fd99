// The report's two kinds of chart. Each is one image to a screen reader, and a table beside it has its numbers.

import { element, shape, span } from "./page.js";

const DAY_MS = 86_400_000;
const HEIGHT = 100;

const dayNumber = (day) => Date.parse(day) / DAY_MS;
export const dayName = (day) =>
  new Date(day).toLocaleDateString(undefined, { month: "short", day: "numeric", timeZone: "UTC" });

// A bar for each [day, value] of `values`, on an axis from the day `first` to the day `last`, and from 0 up to `top`.
export function barsByDay({ label, values, first, last, top, format }) {
  const bars = values.map(([day, value]) => {
    const height = top ? (HEIGHT * Math.max(value, 0)) / top : 0;
    const box = { x: dayNumber(day) - dayNumber(first) + 0.12, y: HEIGHT - height, width: 0.76, height };
    return shape("rect", box, shape("title", {}, `${dayName(day)}: ${format(value)}`));
  });
  const viewBox = `0 0 ${dayNumber(last) - dayNumber(first) + 1} ${HEIGHT}`;
  return element(
    "div",
    { class: "bars" },
    span("detail", `Scale: 0 to ${format(top)}`),
    shape("svg", { viewBox, preserveAspectRatio: "none", role: "img", "aria-label": label }, ...bars),
    span("axis detail", span("", dayName(first)), last !== first && span("", dayName(last))),
  );
}

// An estimate and its interval, on an axis from -`reach` to `reach` with a line at zero.
export function intervalBar({ label, value, low, high, reach }) {
  const at = (lift) => `${50 + (48 * lift) / reach}%`;
  const verdict = low > 0 ? "good" : high < 0 ? "bad" : "";
  return shape(
    "svg",
    { class: `interval ${verdict}`, role: "img", "aria-label": label },
    shape("line", { class: "zero", x1: "50%", x2: "50%", y1: 0, y2: "100%" }),
    shape("line", { x1: at(low), x2: at(high), y1: "50%", y2: "50%" }),
    shape("circle", { cx: at(value), cy: "50%", r: 4.5 }),
  );
}
