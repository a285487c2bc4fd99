// Calls to the gateway, and the key that they carry.

import { byId, fill } from "./page.js";
import { plainly } from "./words.js";

// A gateway that is paused or cut off never refuses a call, so only a time limit shows that it is gone.
const PATIENCE_SECONDS = 8;

let key = ""; // Kept nowhere else, so it goes with the page.

export function useKey(given) {
  key = given.trim();
}

// A call that failed. Its message is for the operator.
export class Trouble extends Error {}

export async function call(path, body, seconds = PATIENCE_SECONDS) {
  const sentKey = key;
  let response, answer;
  try {
    response = await fetch(path, {
      method: body ? "POST" : "GET",
      headers: { "Content-Type": "application/json", ...(key && { Authorization: `Bearer ${encodeKey()}` }) },
      body: body && JSON.stringify(body),
      signal: AbortSignal.timeout(seconds * 1000),
    });
    answer = await response.json();
  } catch {
    throw new Trouble("The gateway does not answer.");
  }
  if (sentKey === key) showLock(response.status === 401 || (response.status === 403 && key !== ""));
  if (!response.ok) throw new Trouble(plainly(answer.error));
  return answer;
}

// A real key is printable ASCII. `fetch` throws on some other characters, which would look like an outage.
const encodeKey = () => key.replace(/[^!-~]/g, "?");

function showLock(locked) {
  const wasLocked = !byId("unlock").hidden;
  byId("unlock").hidden = !locked;
  document.body.classList.toggle("locked", locked);
  fill("wrong-key", locked && key && "That is not this gateway's key.");
  if (locked !== wasLocked) byId(locked ? "key" : "main").focus({ preventScroll: true });
}

// Gives a function that runs `load`, and hands the result to `show` or the message of a failure to `fail`. Answers can
// overtake each other, so only the latest run gets that far.
export function loader(load, show, fail) {
  let runs = 0;
  return async (...given) => {
    const run = ++runs;
    try {
      const loaded = await load(...given);
      if (run === runs) show(loaded, ...given);
    } catch (error) {
      if (!(error instanceof Trouble)) throw error;
      if (run === runs) fail(error.message, ...given);
    }
  };
}
