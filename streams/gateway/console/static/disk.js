// The best sellers in the Poincare disk, with an arc from each anchor to the items that go with it.

import { byId, element, fill, nameOf, span } from "./page.js";

const RADIUS = 100;
const COLOURS = 7; // Categories beyond the commonest so many are grey.

function shape(tag, attributes, text) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  if (text) made.append(text);
  return made;
}

// The shortest path between two points lies on the circle through both that meets the rim at right angles.
function geodesic([ax, ay], [bx, by]) {
  const cross = ax * by - ay * bx;
  const [a, b] = [(ax * ax + ay * ay + 1) / 2, (bx * bx + by * by + 1) / 2];
  const radius = Math.sqrt(((a * by - b * ay) ** 2 + (b * ax - a * bx) ** 2) / cross ** 2 - 1) * RADIUS;
  const bend = Math.abs(cross) < 1e-4 ? "L" : `A ${radius} ${radius} 0 0 ${cross > 0 ? 0 : 1}`;
  return shape("path", { class: "arc", d: `M ${ax * RADIUS} ${ay * RADIUS} ${bend} ${bx * RADIUS} ${by * RADIUS}` });
}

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

export function showDisk(points, list, add) {
  const places = new Map(points.map(([product, x, y]) => [product.item_id, [x, y]]));
  const ranks = new Map(list.items.map((pick, index) => [pick.item_id, index + 1]));
  const [level, categories] = palette(points.map(([product]) => product));
  const [crowd, marked] = [[], []];
  for (const [product, x, y] of points) {
    const [anchor, rank] = [list.anchors.includes(product.item_id), ranks.get(product.item_id)];
    const kind = anchor ? "anchor" : rank ? "pick" : `dot c${categories.indexOf(product.category?.[level])}`;
    const mark = shape("g", { class: kind, transform: `translate(${x * RADIUS} ${y * RADIUS})` });
    mark.append(shape("circle", { r: anchor || rank ? 4.2 : 1.2 }), shape("title", {}, nameOf(product)));
    if (rank) mark.append(shape("text", {}, `${rank}`));
    mark.addEventListener("click", () => add(product));
    (anchor || rank ? marked : crowd).push(mark);
  }
  const arcs = list.items
    .filter((pick) => places.has(pick.item_id) && places.has(pick.because))
    .map((pick) => geodesic(places.get(pick.because), places.get(pick.item_id)));
  const rings = [1, 2, 3].map((distance) => shape("circle", { class: "ring", r: Math.tanh(distance / 2) * RADIUS }));
  byId("disk").replaceChildren(shape("circle", { class: "rim", r: RADIUS }), ...rings, ...crowd, ...arcs, ...marked);
  const keys = categories.map((name, index) => element("li", {}, span(`swatch c${index}`), name));
  fill("legend", keys, points.length ? "" : "The model has no vectors yet.");
}
