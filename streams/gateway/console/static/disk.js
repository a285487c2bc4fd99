// The item map: the best sellers in the Poincare disk, with the list's items and what each goes with.

import { add, addButton } from "./cart.js";
import { MARK_RADIUS, RADIUS, distance, geodesic, spreadOut } from "./geometry.js";
import { factsLine, itemText, nameOf, productOf } from "./items.js";
import { byId, element, fill, note, shape, span } from "./page.js";
import { whyButton } from "./why.js";

const COLOURS = 7; // Categories beyond the commonest so many are grey.
const DOT_RADIUS = 1.2;
const STEPS = { ArrowRight: 1, ArrowDown: 1, ArrowLeft: -1, ArrowUp: -1 };

// In the order that the arrow keys take: the anchors, the list, and then the best sellers.
// Each has its item's `id`, and the `spot` where it is drawn.
let marks = [];
let selectedId = null;

// The commonest categories, at the broadest level that tells the items apart.
function palette(products) {
  for (let level = 0; ; level++) {
    const counts = new Map();
    for (const name of products.map((product) => product.category?.[level]).filter(Boolean)) {
      counts.set(name, (counts.get(name) ?? 0) + 1);
    }
    if (counts.size !== 1) {
      const commonest = [...counts.keys()].sort((a, b) => counts.get(b) - counts.get(a)).slice(0, COLOURS);
      return [level, commonest];
    }
  }
}

function draw({ id, spot, kind, radius, rank }) {
  const parts = [shape("circle", { r: radius }), shape("title", {}, nameOf(id)), rank && shape("text", {}, `${rank}`)];
  return shape("g", { class: kind, transform: `translate(${spot.join(" ")})` }, ...parts);
}

export function showDisk(points, list) {
  const places = new Map(points.map(([product, x, y]) => [product.item_id, [x * RADIUS, y * RADIUS]]));
  const [level, categories] = palette(points.map(([product]) => product));
  const wanted = [
    ...list.anchors.map((id) => ({ id, kind: "anchor", role: "The list is made for it" })),
    ...list.items.map(({ item_id: id, because }, index) => {
      return { id, because, kind: "pick", rank: index + 1, role: `Number ${index + 1} in the list` };
    }),
  ].filter(({ id }) => places.has(id));
  const spots = spreadOut(wanted.map(({ id }) => places.get(id)));
  const large = wanted.map((mark, index) => ({ ...mark, spot: spots[index], radius: MARK_RADIUS }));
  const spotOf = new Map(large.map(({ id, spot }) => [id, spot]));
  const dots = [...places].filter(([id]) => !spotOf.has(id)).map(([id, spot]) => {
    return { id, spot, radius: DOT_RADIUS, kind: `dot c${categories.indexOf(productOf(id).category?.[level])}` };
  });
  marks = [...large, ...dots];

  const arcs = large
    .filter(({ because }) => spotOf.has(because))
    .map(({ because, spot }) => shape("path", { class: "arc", d: geodesic(spotOf.get(because), spot) }));
  const rings = [1, 2, 3].map((steps) => shape("circle", { class: "ring", r: Math.tanh(steps / 2) * RADIUS }));
  fill("marks", ...rings, ...dots.map(draw), ...arcs, ...large.map(draw));
  const names = categories.map((name, index) => [`c${index}`, name]);
  const others = dots.some(({ kind }) => kind === "dot c-1") ? [["", "Other best sellers"]] : [];
  fill("legend", ...[...names, ...others].map(([colour, name]) => element("li", {}, span(`swatch ${colour}`), name)));
  select(selectedId);
}

export const clearDisk = () => showDisk([], { anchors: [], items: [] });

function select(id) {
  selectedId = id;
  const mark = marks.find((other) => other.id === id);
  fill("halo", mark && shape("circle", { cx: mark.spot[0], cy: mark.spot[1], r: mark.radius + 2 }));
  if (mark) {
    const text = itemText(id, mark.role && span("detail", mark.role), factsLine(id));
    fill("selected", text, span("actions", addButton(id), whyButton(id)));
  } else {
    fill("selected", note(marks.length ? "Tap a mark to name it, or use the arrow keys." : "There is nothing to map yet."));
  }
}

// A dot is far smaller than a fingertip, so a tap goes to the mark whose edge is nearest.
byId("disk").addEventListener("click", (event) => {
  const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform(byId("disk").getScreenCTM().inverse());
  const gap = (mark) => distance(mark.spot, [x, y]) - mark.radius;
  if (marks.length) select(marks.reduce((nearest, mark) => (gap(mark) < gap(nearest) ? mark : nearest)).id);
});

byId("disk").addEventListener("keydown", (event) => {
  const place = marks.findIndex(({ id }) => id === selectedId);
  if (event.key === "Enter" && place >= 0) add(selectedId);
  if (!(event.key in STEPS) || event.altKey || event.metaKey || !marks.length) return;
  event.preventDefault();
  select(marks.at(place < 0 ? 0 : (place + STEPS[event.key]) % marks.length).id);
});
