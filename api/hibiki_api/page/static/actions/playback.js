// Playing the card's result. The player keeps its own position, and the state follows it.

import { linkTo } from "../jobs.js";
import { inAudio, inVideo, wordsAt } from "../passages.js";
import { state, updatePart } from "../state.js";

const player = () => document.getElementById("player");

export const showsVideo = (card) => Boolean(card.job.urls.video) && !card.videoFailed;
export const timeIn = (card) => (showsVideo(card) ? inVideo : inAudio);
const linkToPlay = (card) => linkTo(card.job, showsVideo(card) ? "video" : "audio");

export function playFrom(word) {
  if (!player()) return;
  player().currentTime = timeIn(state.card)(word).start;
  updatePart("card", { following: true });
  play();
}

// It rejects when a pause or a new link interrupts it, and a real fault is an `error` event.
const play = () =>
  player()
    .play()
    .catch(() => {});

export function markSpoken() {
  if (!player()) return;
  const spoken = wordsAt(state.card.passages, player().currentTime, timeIn(state.card));
  if (new Set(spoken).symmetricDifference(new Set(state.card.spoken)).size > 0) {
    updatePart("card", { spoken });
  }
}

export function startPlaying() {
  updatePart("card", { inUse: true });
  // timeupdate fires four times a second, too seldom for short words.
  const everyFrame = () => {
    markSpoken();
    if (player()?.paused === false) requestAnimationFrame(everyFrame);
  };
  everyFrame();
}

export const finishPlaying = () => updatePart("card", { inUse: false });
export const stopFollowing = () => updatePart("card", { following: false, inUse: true });
export const resumeFollowing = () => updatePart("card", { following: true });

/** A video that fails with a link that works is one that this browser cannot play. */
export async function giveUpOnVideo({ target: video }) {
  const answer = await fetch(video.src, { method: "HEAD" }).catch(() => null);
  const lostConnection = video.error?.code === MediaError.MEDIA_ERR_NETWORK;
  if (answer?.ok && video === player() && !lostConnection)
    updatePart("card", { videoFailed: true });
}

/** Gives a player that has failed the job's newest link, and goes on from where it was. */
export function revivePlayer() {
  const failed = player();
  if (!failed?.error) return;
  const { currentTime, paused } = failed;
  Object.assign(failed, { src: linkToPlay(state.card), currentTime });
  if (!paused) play();
}

/** Gives a new player its link. The job's links change as they age, which would restart it. */
export function loadPlayer(element) {
  if (element) element.src = linkToPlay(state.card);
}
