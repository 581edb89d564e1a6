// The microphone's button, and the captions of a live session.

import { setMuted, startMicrophone, stopMicrophone } from "../actions/microphone.js";
import { tags } from "./tags.js";

const { button, div, h2, input, label, p, section, span } = tags;

const FEEDBACK =
  "Wear headphones: English from the speakers can feed back into the microphone, and be translated again.";

export const microphone = ({ status, text, warnings, error, muted }) =>
  section(
    { id: "live", class: "panel", "aria-label": "Live interpretation" },
    div(
      { class: "heading" },
      h2({}, "Speak, and hear English"),
      status !== "off" && span({ class: "status", "data-status": status }, status),
      label(
        {},
        input({
          type: "checkbox",
          checked: muted,
          onChange: ({ target }) => setMuted(target.checked),
        }),
        "Captions only",
      ),
      switchButton(status),
    ),
    !muted && p({ class: "muted" }, FEEDBACK),
    text && div({ id: "captions", role: "log" }, p({}, text)),
    warnings.map(({ message }) => p({ class: "warning" }, message)),
    error && p({ class: "error", role: "alert" }, error),
  );

const switchButton = (status) =>
  status === "off"
    ? button({ class: "primary", onClick: startMicrophone }, "Start microphone")
    : button({ "aria-disabled": status !== "listening", onClick: stopMicrophone }, "Stop");
