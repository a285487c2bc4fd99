// The console's entry point: it shows the view that the address names, and keeps it fresh.

import { addressWith, chosen } from "./address.js";
import { refreshCatalogue } from "./catalogue.js";
import { useKey } from "./gateway.js";
import { refreshList } from "./list.js";
import { byId } from "./page.js";
import { refreshReport } from "./report.js";
import { refreshStatus } from "./status.js";

const POLL_MS = 2000;
const VIEWS = ["lists", "report", "system"];

const viewNow = () => (VIEWS.includes(chosen().view) ? chosen().view : VIEWS[0]);
const refreshLists = () => viewNow() === "lists" && Promise.all([refreshCatalogue(), refreshList()]);

function showView() {
  for (const view of VIEWS) {
    byId(`${view}-view`).hidden = view !== viewNow();
    byId(`${view}-link`).ariaCurrent = view === viewNow() ? "page" : null;
    byId(`${view}-link`).href = addressWith({ view });
  }
  // The report reads the topics, so it is made when it is asked for and never on a timer.
  return viewNow() === "report" ? refreshReport() : refreshLists();
}

// Each loop waits for its own answer, so a slow gateway is not sent a growing queue of calls.
function poll(refresh) {
  setTimeout(async () => {
    try {
      if (!document.hidden) await refresh();
    } finally {
      poll(refresh);
    }
  }, POLL_MS);
}

byId("unlock").addEventListener("submit", (event) => {
  event.preventDefault();
  useKey(byId("key").value);
  refreshStatus();
  showView();
});

// Rows move after a click, so the second click of a double click would land on another item's button.
addEventListener("click", (event) => event.detail > 1 && event.target.closest("button") && event.stopPropagation(), true);
addEventListener("hashchange", showView);

refreshStatus();
showView();
poll(refreshStatus);
poll(refreshLists);
