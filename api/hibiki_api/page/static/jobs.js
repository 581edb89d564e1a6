// What the page reads from a job.

export const STATUSES = ["queued", "processing", "succeeded", "failed", "canceled"];

export const hasEnded = (job) => job.completed_at !== null;
export const nameOf = (job) => job.input.filename || job.id;
export const pathOf = (id) => `jobs/${encodeURIComponent(id)}`;

/**
 * A result's link on the page's own origin, or undefined. The job's own links name
 * HIBIKI_PUBLIC_URL, and a browser opens a file from another origin where it should save it.
 */
export const linkTo = (job, result) =>
  job.urls[result]?.replace(job.urls.self, `v1/${pathOf(job.id)}`);

/** What a job can make besides its WAV, by name in `outputs` and in `urls`. */
export const OUTPUTS = {
  mp3: "MP3",
  opus: "Opus",
  m4a: "M4A",
  flac: "FLAC",
  video: "Dubbed video",
};
