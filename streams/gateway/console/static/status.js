// Rates, lag, model versions and dead letters.

import { byId, element, fill, span } from "./page.js";

const RATE_REPORTS = 4;
const number = new Intl.NumberFormat(undefined, { notation: "compact", maximumFractionDigits: 1 });
let reports = [];

function ago(seconds) {
  const units = [[86400, "d"], [3600, "h"], [60, "min"]];
  const [size, unit] = units.find(([size]) => seconds >= 2 * size) ?? [1, "s"];
  return `${Math.max(Math.round(seconds / size), 0)} ${unit} ago`;
}

function showGroup(name, label, id, group) {
  byId(name).textContent = `${label} lag · ${group.members} running`;
  byId(id).textContent = number.format(Object.values(group.lag).reduce((sum, lag) => sum + lag, 0));
}

function versionLine(release, report) {
  const inUse = release.version === report.model?.version;
  const score = release.score === null ? "" : ` · NDCG ${release.score.toFixed(3)}`;
  return element(
    "li",
    { title: release.held_back ?? "" },
    element("b", {}, release.version),
    span("detail", `${release.origin} · ${ago(report.time - release.created)}${score}`),
    inUse && span("tag good", report.model.pinned ? "pinned" : "in use"),
    release.held_back && span("tag bad", "held back"),
  );
}

function letterLine(letter) {
  const origin = `${letter.topic}:${letter.partition}:${letter.offset}`;
  return element("li", { title: `${origin}\n${letter.value}` }, span("detail", letter.reason), span("tag", origin));
}

export function showStatus(report) {
  reports = [...reports, report].slice(-RATE_REPORTS);
  const seconds = report.time - reports[0].time;
  for (const [id, total] of [["event-rate", "events"], ["list-rate", "lists"]]) {
    if (seconds > 0) byId(id).textContent = number.format(Math.max(report[total] - reports[0][total], 0) / seconds);
  }
  showGroup("workers", "Worker", "worker-lag", report.workers);
  showGroup("learner", "Learner", "learner-lag", report.learner);
  byId("model").textContent = report.model?.version ?? "none";
  byId("model-age").textContent = report.model ? `Model · ${ago(report.model.age_seconds)}` : "Model";
  fill("versions", report.versions.map((release) => versionLine(release, report)), "The store has no version yet.");
  fill("letters", report.dead_letters.map(letterLine), "None.");
}
