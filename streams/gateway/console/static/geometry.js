// Where things go in the Poincare disk. A point is [x, y], in the units of the drawing.

export const RADIUS = 100;
export const MARK_RADIUS = 5;
const GOLDEN_ANGLE = Math.PI * (3 - Math.sqrt(5));

export const distance = ([ax, ay], [bx, by]) => Math.hypot(ax - bx, ay - by);

// The SVG path of the shortest way between two points. It lies on the circle through both that meets the rim at right
// angles, or on a straight line if they are in line with the centre.
export function geodesic(from, to) {
  const [[ax, ay], [bx, by]] = [from, to].map((point) => point.map((value) => value / RADIUS));
  const cross = ax * by - ay * bx;
  const [a, b] = [(ax * ax + ay * ay + 1) / 2, (bx * bx + by * by + 1) / 2];
  const radius = Math.sqrt(((a * by - b * ay) ** 2 + (b * ax - a * bx) ** 2) / cross ** 2 - 1) * RADIUS;
  const bend = Math.abs(cross) < 1e-4 ? "L" : `A ${radius} ${radius} 0 0 ${cross > 0 ? 0 : 1}`;
  return `M ${from.join(" ")} ${bend} ${to.join(" ")}`;
}

// Places a mark for each point so that none covers another: each takes the first free spot on a spiral around its
// point. Only when the disk has no room left does a mark stay on top of others.
export function spreadOut(points) {
  const taken = [];
  const isFree = (spot) =>
    distance(spot, [0, 0]) <= RADIUS && taken.every((other) => distance(spot, other) > 2.2 * MARK_RADIUS);
  for (const [x, y] of points) {
    let found = null;
    for (let step = 0, away = 0; !found && away < 2 * RADIUS; away = 2 * Math.sqrt(++step)) {
      const spot = [x + away * Math.cos(step * GOLDEN_ANGLE), y + away * Math.sin(step * GOLDEN_ANGLE)];
      if (isFree(spot)) found = spot;
    }
    taken.push(found ?? [x, y]);
  }
  return taken;
}
