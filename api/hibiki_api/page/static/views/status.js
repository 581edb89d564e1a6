import { hasEnded } from "../jobs.js";
import { percent } from "./format.js";
import { tags } from "./tags.js";

const { span } = tags;

/** A job's status. While the service is away, nobody knows how an unfinished job stands. */
export function statusBadge(job, away, attributes = {}) {
  const status = away && !hasEnded(job) ? "unknown" : job.status;
  const detail = {
    processing: ` ${percent(job.progress)}`,
    queued: job.queue_position && `, number ${job.queue_position}`,
  };
  return span({ class: "status", "data-status": status, ...attributes }, status, detail[status]);
}
