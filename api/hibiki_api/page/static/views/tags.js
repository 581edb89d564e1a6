// Elements as functions: `p({ id: "facts" }, "text")`. Preact sets strings as text, never as markup.

import { h } from "../vendor/preact.js";

const tag =
  (name) =>
  (attributes, ...children) =>
    h(name, attributes, ...children);

export const tags = new Proxy({}, { get: (_, name) => tag(name) });
