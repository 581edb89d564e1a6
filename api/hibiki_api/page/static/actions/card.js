// The card: the job that the address names, its words as they come, and what can be done to it.

import { call, events, Problem, pause, report } from "../api.js";
import { hasEnded, pathOf } from "../jobs.js";
import { withWords } from "../passages.js";
import { state, update, updatePart } from "../state.js";
import { refreshList } from "./list.js";

const RECONNECT_MS = 1000;

const newCard = (id) => ({
  id,
  closing: new AbortController(),
  job: null,
  passages: [],
  // The words that are sounding.
  spoken: [],
  videoFailed: false,
  // Whether the words scroll by themselves, which they stop doing once the user scrolls them.
  following: true,
  // Whether the user is in the middle of listening or reading.
  inUse: false,
  // Whether a button's call is under way.
  busy: false,
});

const signalOf = (card) => AbortSignal.any([card.closing.signal, state.session.signal]);

/** Makes the card match the address. */
export function openCard() {
  if (state.access !== "open") return;
  const id = location.hash.slice(1);
  state.card?.closing.abort();
  update({ card: id ? newCard(id) : null, problem: null });
  if (id) follow(id, signalOf(state.card));
}

export function showJob(id) {
  history.pushState(null, "", `#${id}`);
  openCard();
}

function closeCard() {
  history.replaceState(null, "", location.pathname);
  openCard();
}

/** A job that was never there is an error. One that has been deleted just goes. */
function closeIfGone(error) {
  if (error.code !== "not_found") return report(error);
  const wasShown = state.card.job !== null;
  closeCard();
  if (!wasShown) report(error);
}

async function follow(id, signal) {
  while (!signal.aborted) {
    try {
      // Each connection starts from the first word.
      let card = { job: state.card.job, passages: [] };
      let wasRunning = false;
      for await (const [name, data] of events(`${pathOf(id)}/events`, signal)) {
        card = afterEvent(card, name, data);
        wasRunning ||= name === "status" && !hasEnded(data);
        updatePart("card", card);
      }
      if (card.job && hasEnded(card.job)) {
        // Words that came while the job ran have no places in the video, so read them once more.
        if (wasRunning && card.job.urls.video) continue;
        return await refreshList();
      }
    } catch (error) {
      closeIfGone(error);
      if (error instanceof Problem && error.code !== "storage_unavailable") return;
    }
    await pause(RECONNECT_MS);
  }
}

function afterEvent({ job, passages }, name, data) {
  if (name === "reset") return { job, passages: [] };
  if (name === "words") return { job, passages: withWords(passages, data.words) };
  return { job: { ...job, ...data }, passages };
}

/** An ended job has no events, but its links expire and it can be deleted elsewhere. */
export async function refreshCard() {
  const { card, list } = state;
  if (!card?.job || !hasEnded(card.job)) return;
  try {
    const listed = list.jobs?.find((job) => job.id === card.id && hasEnded(job));
    updatePart("card", { job: listed ?? (await call("GET", pathOf(card.id), signalOf(card))) });
  } catch (error) {
    closeIfGone(error);
  }
}

/** Calls the card's job's route, and hands the answer on unless the card has closed since. */
async function act(method, route, onAnswer) {
  const { card } = state;
  // A double click must not make two jobs.
  if (card.busy) return;
  update({ card: { ...card, busy: true }, problem: null });
  try {
    const answer = await call(method, pathOf(card.id) + route);
    if (!card.closing.signal.aborted) onAnswer?.(answer);
    await refreshList();
  } catch (error) {
    report(error);
  }
  if (state.card?.closing === card.closing) updatePart("card", { busy: false });
}

export const cancelJob = () => act("POST", "/cancel");
export const retryJob = () => act("POST", "/retry", (job) => showJob(job.id));

export function deleteJob() {
  if (confirm("Erase this job, with its audio and text?")) act("DELETE", "", closeCard);
}
