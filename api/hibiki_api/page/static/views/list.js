// The list of jobs, with its filter and its pages.

import { showNewer, showOlder, showStatus } from "../actions/list.js";
import { nameOf, STATUSES } from "../jobs.js";
import { clock, dateAndTime } from "./format.js";
import { statusBadge } from "./status.js";
import { tags } from "./tags.js";

const { a, button, div, h2, li, nav, option, p, section, select, span, ul } = tags;

export function list({ list: { status, cursors, jobs, nextCursor }, card, away }) {
  const onChange = ({ target }) => showStatus(target.value);
  return section(
    { id: "history", class: "panel" },
    div(
      { class: "heading" },
      h2({}, "Jobs"),
      select(
        { "aria-label": "Status", value: status, onChange },
        option({ value: "" }, "Any status"),
        STATUSES.map((value) => option({ value }, value)),
      ),
    ),
    jobs?.length === 0 && p({ class: "muted" }, status ? `No job is ${status}.` : "No jobs yet."),
    // The card's job comes from its events, so it is newer than the list's copy.
    ul(
      { id: "jobs" },
      jobs?.map((job) => row((job.id === card?.id && card.job) || job, job.id === card?.id, away)),
    ),
    (cursors.length > 0 || nextCursor) &&
      nav(
        { class: "pages", "aria-label": "Pages" },
        button({ "aria-disabled": cursors.length === 0, onClick: showNewer }, "Newer"),
        span({ class: "muted" }, `Page ${cursors.length + 1}`),
        button({ "aria-disabled": !nextCursor, onClick: showOlder }, "Older"),
      ),
  );
}

function row(job, isOpen, away) {
  const facts = [
    job.redacted && job.app,
    dateAndTime(job.created_at),
    job.input.duration && clock(job.input.duration),
  ];
  return li(
    { key: job.id },
    a(
      { href: `#${job.id}`, "aria-current": isOpen },
      span({ class: "name" }, nameOf(job)),
      span({ class: "facts" }, facts.filter(Boolean).join(" · ")),
      statusBadge(job, away),
    ),
  );
}
