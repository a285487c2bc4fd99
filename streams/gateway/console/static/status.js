// The running system: warnings and figures above every view, and the versions and dead letters of the System view.

import { call, loader } from "./gateway.js";
import { byId, element, fill, note, span } from "./page.js";
import { ago, compact, counted, moment, plainly, whole } from "./words.js";

const RATE_REPORTS = 4;
const FIGURES = ["event-rate", "list-rate", "worker-lag", "learner-lag", "model"];
const ORIGINS = { train: "trained from files", learner: "learned from live events" };

let reports = []; // The latest few, for the rates.
let lastHeard = null;

function warningsOf({ workers, learner, model }) {
  return [
    !workers.members && ["bad", "No worker is running. Shoppers' lists and histories are not being updated."],
    !model && ["bad", "There is no model yet. Run “sidecart train”, or start the learner."],
    !learner.members && ["warm", "The learner is not running, so the model is not learning from new orders."],
    model?.held_back && ["warm", `The newest model version is held back. ${plainly(model.held_back)}`],
  ].filter(Boolean);
}

function showWarnings(warnings) {
  fill("warnings", ...warnings.map(([kind, text]) => element("p", { class: `banner ${kind}` }, text)));
}

function showGroup(name, { members, lag }) {
  fill(`${name}-count`, members ? `${members} running` : element("b", { class: "bad" }, "stopped"));
  fill(`${name}-lag`, compact(Object.values(lag).reduce((sum, behind) => sum + behind, 0)));
}

function versionLine({ version, origin, created, score, held_back }, { model, time }) {
  const facts = [ORIGINS[origin] ?? origin, ago(time - created), score !== null && `quality ${score.toFixed(3)}`];
  const lines = [facts.filter(Boolean).join(" · "), held_back && plainly(held_back)].filter(Boolean);
  return element(
    "li",
    {},
    element("div", { class: "item" }, span("name", version), ...lines.map((line) => span("detail", line))),
    version === model?.version && span("tag good", model.pinned ? "in use, pinned" : "in use"),
    held_back && span("tag bad", "held back"),
  );
}

function letterLine({ rejected, reason, topic, partition, offset, value }) {
  const origin = span("detail", `${moment(rejected)} · ${topic}, partition ${partition}, offset ${offset}`);
  return element("li", {}, element("div", { class: "item" }, span("name", plainly(reason)), origin, element("code", {}, value)));
}

function showLetters({ total, is_partial, latest }) {
  const count = `${is_partial ? "at least " : ""}${counted(total, "rejected record")}`;
  fill("letter-badge", total && span("tag bad", `${compact(total)} rejected`));
  fill("letter-count", total > latest.length ? `${count}; the latest ${whole(latest.length)} are shown` : count);
  fill("letters", ...latest.map(letterLine));
}

function show(report) {
  lastHeard = Date.now();
  reports = [...reports, report].slice(-RATE_REPORTS);
  const seconds = report.time - reports[0].time;
  for (const [id, total] of [["event-rate", "events"], ["list-rate", "lists"]]) {
    if (seconds > 0) fill(id, compact(Math.max(report[total] - reports[0][total], 0) / seconds));
  }
  showWarnings(warningsOf(report));
  showGroup("worker", report.workers);
  showGroup("learner", report.learner);
  fill("model", report.model?.version ?? "none");
  fill("model-age", report.model && ago(report.model.age_seconds));
  const versions = report.versions.map((release) => versionLine(release, report));
  fill("versions", ...(versions.length ? versions : [element("li", {}, note("There is no version yet."))]));
  showLetters(report.dead_letters);
}

// Old figures would look like a healthy system, so they are taken down.
function showFailure(message) {
  reports = [];
  for (const id of FIGURES) fill(id, "–");
  for (const id of ["worker-count", "learner-count", "model-age"]) fill(id);
  const since = lastHeard ? ` The last status is from ${moment(lastHeard)}.` : "";
  showWarnings([["bad", `${message}${since} The console keeps trying.`]]);
}

export const refreshStatus = loader(() => call("console/status"), show, showFailure);
