// Signing in and out, and keeping up with the service in between.

import { call, forgetKey, pause, refuseKey, report } from "../api.js";
import { reset, state, update } from "../state.js";
import { openCard, refreshCard } from "./card.js";
import { refreshList } from "./list.js";
import { revivePlayer } from "./playback.js";
import { hasUnsentFiles } from "./uploads.js";

const REFRESH_MS = 2000;
// What a key can hold. A browser refuses to send some other characters at all.
const KEY = /^[!-~]+$/;

export const resumeSession = () => signIn(sessionStorage.getItem("key"));

/** With a key of null, this finds out whether the service wants one. */
export async function signIn(key) {
  reset({ key, access: state.access });
  if (key !== null && !KEY.test(key)) return refuseKey();
  const { signal } = state.session;
  while (!signal.aborted) {
    if (!document.hidden || state.away || state.access !== "open") await refresh();
    await pause(REFRESH_MS);
  }
}

export function signOut() {
  if (!hasUnsentFiles() || confirm("Sign out, and drop the files that have not been sent?")) {
    forgetKey();
  }
}

export async function refresh() {
  if (state.access === "locked" && state.key === null) return;
  try {
    update({ models: (await call("GET", "models")).data });
    if (state.access !== "open") enter();
    await refreshList();
    await refreshCard();
    revivePlayer();
  } catch (error) {
    report(error);
  }
}

function enter() {
  if (state.key) sessionStorage.setItem("key", state.key);
  update({ access: "open", problem: null });
  openCard();
}
