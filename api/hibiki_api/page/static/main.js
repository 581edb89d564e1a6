// Starts the page. Events call actions/, which change state.js, from which views/ draws it all.

import { openCard } from "./actions/card.js";
import { refresh, resumeSession } from "./actions/session.js";
import { addFiles, hasUnsentFiles } from "./actions/uploads.js";
import { drawOnChange, update } from "./state.js";
import { render } from "./vendor/preact.js";
import { page } from "./views/page.js";

drawOnChange((state) => render(page(state), document.body));

addEventListener("hashchange", openCard);
addEventListener("visibilitychange", refresh);
addEventListener("beforeunload", (event) => {
  if (hasUnsentFiles()) event.preventDefault();
});
addEventListener("dragover", (event) => {
  event.preventDefault();
  update({ dragging: true });
});
addEventListener("dragleave", () => update({ dragging: false }));
addEventListener("drop", (event) => {
  event.preventDefault();
  update({ dragging: false });
  addFiles(event.dataTransfer.files);
});

resumeSession();
