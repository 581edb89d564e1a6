// The page's calls to the API. Paths are relative, so the page also works behind a path prefix.
// Every call also tells the state whether the service is away, and whether the key still works.

import { reset, state, update } from "./state.js";

const ANSWER_MS = 15_000;
const AWAY_CODES = ["store_unavailable", "shutting_down"];

/** The API's refusal. */
export class Problem extends Error {
  constructor({ detail, code }) {
    super(detail);
    this.code = code;
  }
}

/** A call that got no answer to act on: it was aborted, or the page already shows why. */
export class Unanswered extends Error {}

/** For `catch`: shows a refusal, and lets a fault in the page itself through. */
export function report(error) {
  if (error instanceof Problem) update({ problem: error.message });
  else if (!(error instanceof Unanswered)) throw error;
}

export function forgetKey(problem = null) {
  sessionStorage.removeItem("key");
  if (state.access === "open") history.replaceState(null, "", location.pathname);
  reset({ access: "locked", problem });
}

export function refuseKey() {
  forgetKey(state.access === "open" ? "This key no longer works." : state.key && "Wrong key.");
}

const credentials = () => (state.key ? { Authorization: `Bearer ${state.key}` } : {});

/** Returns the body of a good answer, and throws for any other. Status 0 means no answer. */
function judge({ status, body }, signal) {
  if (signal.aborted) throw new Unanswered();
  // A 5xx with no code comes from a proxy.
  const away = !status || (status >= 500 && !body?.code) || AWAY_CODES.includes(body?.code);
  if (away !== state.away) update({ away });
  if (status === 401) refuseKey();
  if (away || status === 401) throw new Unanswered();
  if (status >= 400) throw new Problem(body ?? { detail: `The service answered ${status}.` });
  return body;
}

async function read(response) {
  const isJson = response.headers.get("Content-Type")?.includes("json");
  return { status: response.status, body: isJson ? await response.json() : null };
}

export async function call(method, path, signal = state.session.signal, json = undefined) {
  // Other methods may copy or erase a large recording.
  const limit = method === "GET" ? [AbortSignal.timeout(ANSWER_MS)] : [];
  const options = { method, headers: credentials(), signal: AbortSignal.any([signal, ...limit]) };
  if (json) {
    options.body = JSON.stringify(json);
    options.headers["Content-Type"] = "application/json";
  }
  const answer = await fetch(`v1/${path}`, options)
    .then(read)
    .catch(() => ({ status: 0 }));
  return judge(answer, signal);
}

/** Submits a job. It uses XMLHttpRequest, because fetch does not report an upload's progress. */
export async function submit(form, { idempotencyKey, signal, onProgress }) {
  const request = Object.assign(new XMLHttpRequest(), { responseType: "json" });
  request.open("POST", "v1/jobs");
  const headers = { ...credentials(), "Idempotency-Key": idempotencyKey };
  for (const header of Object.entries(headers)) request.setRequestHeader(...header);
  request.upload.onprogress = (event) => onProgress(event.loaded / event.total);
  signal.addEventListener("abort", () => request.abort());
  await new Promise((resolve) => {
    request.onloadend = resolve;
    request.send(form);
  });
  return judge({ status: request.status, body: request.response }, signal);
}

/** Yields a job's events as [name, data]. EventSource would do, but it cannot send a key. */
export async function* events(path, signal) {
  const noAnswer = () => judge({ status: 0 }, signal);
  const response = await fetch(`v1/${path}`, { headers: credentials(), signal }).catch(noAnswer);
  judge(response.ok ? response : await read(response).catch(noAnswer), signal);
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let pending = "";
  for (;;) {
    const { done, value } = await reader.read().catch(noAnswer);
    if (done || signal.aborted) return;
    const blocks = (pending + value).split("\n\n");
    pending = blocks.pop();
    for (const block of blocks) {
      const event = block.match(/^event: (\w+)\ndata: ([^\n]*)/);
      if (event) yield [event[1], JSON.parse(event[2])];
    }
  }
}

export const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));
