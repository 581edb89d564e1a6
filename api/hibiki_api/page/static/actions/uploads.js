// Files on their way to becoming jobs. They are sent one at a time, in order.

import { Problem, pause, report, submit } from "../api.js";
import { state, update } from "../state.js";
import { showJob } from "./card.js";
import { refreshList } from "./list.js";

const AWAY_MS = 500;

// Also the upload's Idempotency-Key. crypto.randomUUID is missing over plain HTTP.
const randomId = () => crypto.getRandomValues(new Uint32Array(4)).join("-");
const withStatus = (status) => state.uploads.find((upload) => upload.status === status);

export const hasUnsentFiles = () => state.uploads.some((upload) => upload.status !== "failed");

function change(id, changes) {
  update({ uploads: state.uploads.map((one) => (one.id === id ? { ...one, ...changes } : one)) });
}

export function addFiles(files) {
  if (state.access !== "open") return;
  // The files of one drop share this, so that only the first to arrive takes the card.
  const drop = { shown: false };
  const added = [...files].map((file) => ({
    id: randomId(),
    file,
    drop,
    fields: state.fields,
    removal: new AbortController(),
    // "waiting", "sending" or "failed".
    status: "waiting",
    sent: 0,
    error: null,
  }));
  update({ uploads: [...state.uploads, ...added], problem: null });
  sendWaiting();
}

export function removeUpload(upload) {
  upload.removal.abort();
  update({ uploads: state.uploads.filter(({ id }) => id !== upload.id) });
}

export function sendAgain(upload) {
  change(upload.id, { status: "waiting", error: null, fields: state.fields });
  sendWaiting();
}

let sending = false;

async function sendWaiting() {
  if (sending) return;
  sending = true;
  while (withStatus("waiting")) {
    await (state.away ? pause(AWAY_MS) : send(withStatus("waiting")));
  }
  sending = false;
}

async function send(upload) {
  const { id, drop } = upload;
  change(id, { status: "sending", sent: 0 });
  try {
    const job = await submit(formOf(upload), {
      idempotencyKey: id,
      signal: AbortSignal.any([upload.removal.signal, state.session.signal]),
      onProgress: (sent) => change(id, { sent }),
    });
    removeUpload(upload);
    if (!drop.shown && !state.card?.inUse) showJob(job.id);
    drop.shown = true;
    refreshList().catch(report);
  } catch (error) {
    if (error instanceof Problem) change(id, { status: "failed", error: error.message });
    else if (state.away) await waitOrFail(id);
  }
}

/** An upload also breaks off for reasons of its own, such as a file that cannot be read. */
async function waitOrFail(id) {
  await refreshList().catch(report);
  const interrupted = { status: "failed", error: "The upload was interrupted." };
  change(id, state.away ? { status: "waiting" } : interrupted);
}

function formOf({ fields, file }) {
  const form = new FormData();
  // One drop may mix videos with files that have no picture to dub.
  const isSound = file.type.startsWith("audio/");
  const outputs = fields.outputs.filter((output) => !(isSound && output === "video")).join(",");
  for (const [name, value] of Object.entries({ ...fields, outputs }))
    if (value) form.set(name, value);
  form.set("file", file);
  return form;
}
