// The open job: how it stands, its words, its player and its downloads.

import { cancelJob, deleteJob, retryJob } from "../actions/card.js";
import {
  finishPlaying,
  giveUpOnVideo,
  loadPlayer,
  markSpoken,
  showsVideo,
  startPlaying,
} from "../actions/playback.js";
import { hasEnded, linkTo, nameOf, OUTPUTS } from "../jobs.js";
import { clock } from "./format.js";
import { statusBadge } from "./status.js";
import { tags } from "./tags.js";
import { transcript } from "./transcript.js";

const { a, audio, button, div, h2, li, nav, p, progress, section, span, track, ul, video } = tags;

const DOWNLOADS = {
  audio: "WAV",
  ...OUTPUTS,
  transcript: "Text",
  paragraphs: "Paragraphs",
  srt: "SRT",
  vtt: "VTT",
  source_srt: "SRT for the original",
  tokens: "Tokens",
};

// On a narrow screen, the card may be far above the row that opened it.
const reveal = (element) => element?.scrollIntoView({ block: "nearest" });

export function card({ card, away, models }) {
  if (!card?.job) return null;
  const { job } = card;
  return section(
    { key: job.id, id: "job", class: "panel", ref: reveal },
    div(
      { class: "heading" },
      h2({ id: "name", class: "name" }, nameOf(job)),
      statusBadge(job, away, { id: "status", role: "status" }),
      !hasEnded(job) && button({ onClick: cancelJob }, "Cancel"),
      hasEnded(job) && !job.output && button({ class: "primary", onClick: retryJob }, "Retry"),
      !job.redacted && button({ onClick: deleteJob }, "Delete"),
    ),
    p({ id: "facts", class: "facts" }, facts(job)),
    !hasEnded(job) && !away && progress({ value: job.progress, "aria-label": "Progress" }),
    ul({ id: "notes" }, notes(card, models)),
    linkTo(job, "audio") && player(card),
    card.passages.length > 0 && transcript(card),
    linkTo(job, "audio") && downloads(job),
  );
}

const facts = (job) =>
  [
    job.redacted && `App ${job.app}`,
    job.model && `Model ${job.model}`,
    job.redacted && job.worker && `Worker ${job.worker}`,
    job.input.duration && `${clock(job.input.duration)} in`,
    job.output && `${clock(job.output.duration)} out`,
    ...Object.entries(job.metadata).map(([key, value]) => `${key}: ${JSON.stringify(value)}`),
  ]
    .filter(Boolean)
    .join(" · ");

function notes({ job, videoFailed }, models) {
  const stranded = job.status === "queued" && !models.some((model) => model.workers > 0);
  return [
    job.error && li({ class: "error" }, job.error.message),
    stranded && li({ class: "warning" }, "No worker is ready. The job will wait for one."),
    videoFailed &&
      li({ class: "warning" }, "This browser cannot play the video. Download it to watch."),
    job.redacted && li({ class: "muted" }, "Only its own app can hear or read this job."),
    job.warnings.map((warning) => li({ class: "warning" }, warning.message)),
  ];
}

function player(card) {
  const common = {
    id: "player",
    controls: true,
    preload: "metadata",
    ref: loadPlayer,
    onPlay: startPlaying,
    onTimeUpdate: markSpoken,
    onEnded: finishPlaying,
  };
  if (!showsVideo(card)) return audio(common);
  return video(
    { ...common, playsInline: true, onError: giveUpOnVideo },
    track({
      kind: "subtitles",
      srclang: "en",
      label: "English",
      src: linkTo(card.job, "source_vtt"),
    }),
  );
}

const downloads = (job) =>
  nav(
    { id: "downloads", "aria-label": "Downloads" },
    span({ class: "muted" }, "Download"),
    Object.entries(DOWNLOADS).map(
      ([result, title]) =>
        linkTo(job, result) && a({ href: linkTo(job, result), download: "" }, title),
    ),
  );
