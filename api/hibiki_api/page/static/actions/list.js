// The list of jobs: one page of it, for one status or all.

import { call, report } from "../api.js";
import { state, updatePart } from "../state.js";

const PAGE_SIZE = 20;

let latestRequest = 0;

export async function refreshList() {
  const { status, cursors } = state.list;
  const query = new URLSearchParams({ limit: PAGE_SIZE });
  if (status) query.set("status", status);
  if (cursors.length) query.set("cursor", cursors.at(-1));

  const request = ++latestRequest;
  const page = await call("GET", `jobs?${query}`);
  if (request !== latestRequest) return;
  if (page.data.length === 0 && cursors.length) return showNewer();
  updatePart("list", { jobs: page.data, nextCursor: page.next_cursor });
}

function show(changes) {
  updatePart("list", { ...changes, nextCursor: null });
  return refreshList().catch(report);
}

export const showStatus = (status) => show({ status, cursors: [], jobs: null });
export const showNewer = () => show({ cursors: state.list.cursors.slice(0, -1) });

export function showOlder() {
  const { cursors, nextCursor } = state.list;
  if (nextCursor) show({ cursors: [...cursors, nextCursor] });
}
