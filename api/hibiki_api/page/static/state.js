// Everything that the page knows. Only `update` changes it, and each change draws the page again.

const initial = () => ({
  // "unknown" until the service has answered, then "open", or "locked" while it wants a key.
  access: "unknown",
  key: null,
  // Aborted on signing out, so that no late answer reaches the next key's page.
  session: new AbortController(),
  away: false,
  problem: null,
  dragging: false,
  models: [],
  // The form's fields for the next upload.
  fields: { source_lang: "", model: "", channels: "", greedy: "", outputs: [] },
  uploads: [],
  // `status` is "off", "starting", "listening" or "finishing".
  live: { status: "off", text: "", warnings: [], error: null, muted: false },
  // `cursors` leads from the newest page to the one shown. `jobs` is null until it has loaded.
  list: { status: "", cursors: [], jobs: null, nextCursor: null },
  // The job that the address names: see actions/card.js.
  card: null,
});

export let state = initial();

let draw;
let drawn = state;

export function drawOnChange(drawing) {
  draw = drawing;
}

export function update(changes) {
  state = { ...state, ...changes };
  // Once for changes made together, and before any event can meet a page that is out of date.
  queueMicrotask(() => {
    if (drawn === state) return;
    drawn = state;
    draw(state);
  });
}

/** Changes some fields of `state[part]`. */
export function updatePart(part, changes) {
  update({ [part]: { ...state[part], ...changes } });
}

/** Forgets everything, and stops whatever was under way. */
export function reset(changes) {
  state.session.abort();
  update({ ...initial(), ...changes });
}
