// A live session: the microphone goes to the service, and English comes back as sound and captions.

import { call, Problem, Unanswered } from "../api.js";
import { SoundCard } from "../sound/sound_card.js";
import { state, updatePart } from "../state.js";

const MICROPHONE_FAULTS = {
  NotAllowedError: "This page may not use the microphone. Allow it in the browser's settings.",
  NotFoundError: "No microphone was found.",
  NotReadableError: "The microphone cannot be opened. Another program may be using it.",
};

const change = (changes) => updatePart("live", changes);

// Ends the speech of the session that is open.
let finish = () => {};

export const stopMicrophone = () => finish();

export const setMuted = (muted) => change({ muted });

export async function startMicrophone() {
  change({ status: "starting", text: "", warnings: [], error: null });
  if (!isSecureContext) {
    return change({ status: "off", error: "A browser gives the microphone to HTTPS pages only." });
  }
  const { signal } = state.session;
  const card = new SoundCard();
  let error = null;
  try {
    await card.open(stopMicrophone);
    error = await converse(await connect(signal), card, signal);
  } catch (fault) {
    if (
      !(fault instanceof DOMException || fault instanceof Problem || fault instanceof Unanswered)
    ) {
      throw fault;
    }
    error = MICROPHONE_FAULTS[fault.name] ?? fault.message;
  } finally {
    card.close({ atOnce: signal.aborted });
    if (!signal.aborted) change({ status: "off", error });
  }
}

/** A WebSocket can carry no key in a header, so it takes a short-lived secret as a subprotocol. */
async function connect(signal) {
  const { model, ...fields } = state.fields;
  const request = { session: { model }, expires_after: { seconds: 60 } };
  const secret = await call("POST", "realtime/translations/client_secrets", signal, request);
  const url = new URL("v1/realtime/translations", location.href);
  for (const name of ["source_lang", "greedy"]) {
    if (fields[name]) url.searchParams.set(name, fields[name]);
  }
  return new WebSocket(url, ["realtime", `openai-insecure-api-key.${secret.value}`]);
}

/** Runs the session until its socket closes. Returns what went wrong, if anything did. */
async function converse(socket, card, signal) {
  const { promise: closed, resolve } = Promise.withResolvers();
  const send = (event) => socket.send(JSON.stringify(event));
  const sendFrame = (frame) => {
    if (state.live.status !== "listening") return;
    const audio = new Uint8Array(frame.buffer).toBase64();
    send({ type: "session.input_audio_buffer.append", audio });
  };
  finish = () => {
    if (state.live.status !== "listening") return;
    card.stopListening();
    send({ type: "session.close" });
    change({ status: "finishing" });
  };

  let error = null;
  let ended = false;
  const handlers = {
    "session.created": () => {
      card.listen(sendFrame);
      change({ status: "listening" });
    },
    "session.output_audio.delta": ({ delta }) => {
      if (!state.live.muted) card.play(new Int16Array(Uint8Array.fromBase64(delta).buffer));
    },
    "session.output_transcript.delta": ({ delta }) => change({ text: state.live.text + delta }),
    "session.warning": ({ warning }) => change({ warnings: [...state.live.warnings, warning] }),
    "session.closed": () => {
      ended = true;
    },
    error: (event) => {
      error ??= event.error.message;
    },
  };
  socket.onmessage = ({ data }) => {
    const event = JSON.parse(data);
    if (!signal.aborted) handlers[event.type]?.(event);
  };
  socket.onclose = resolve;
  signal.addEventListener("abort", resolve);
  await closed;
  signal.removeEventListener("abort", resolve);
  socket.close();
  return error ?? (ended ? null : "The connection to the service was lost.");
}
