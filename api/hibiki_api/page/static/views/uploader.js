// The drop zone, the next job's fields, and the files that have not become jobs yet.

import { addFiles, removeUpload, sendAgain } from "../actions/uploads.js";
import { OUTPUTS } from "../jobs.js";
import { updatePart } from "../state.js";
import { percent } from "./format.js";
import { tags } from "./tags.js";

const { button, div, input, label, li, option, p, progress, section, select, span, strong, ul } =
  tags;

const LANGUAGE_NAMES = new Intl.DisplayNames("en", { type: "language" });

export const uploader = ({ dragging, fields, models, uploads }) =>
  section(
    { class: "panel", "aria-label": "New job" },
    dropZone(dragging),
    jobFields(fields, models),
    outputChoices(fields.outputs),
    uploads.length > 0 && ul({ id: "uploads" }, uploads.map(uploadRow)),
  );

function dropZone(dragging) {
  const onChange = ({ target }) => {
    addFiles(target.files);
    target.value = "";
  };
  return label(
    { id: "drop", class: dragging ? "dragging" : "" },
    input({ id: "files", type: "file", multiple: true, onChange }),
    strong({}, "Drop recordings here, or choose some"),
    span({ class: "muted" }, "Audio or video, in any common format"),
  );
}

function jobFields(fields, models) {
  const set = (name, value) => updatePart("fields", { [name]: value });
  const choice = (name, title, choices) =>
    label(
      {},
      title,
      select(
        { id: name, value: fields[name], onChange: ({ target }) => set(name, target.value) },
        choices.map(([value, text]) => option({ key: value, value }, text)),
      ),
    );
  const languages = [...new Set(models.flatMap((model) => model.languages))].sort();
  return div(
    { class: "fields" },
    choice("source_lang", "Language", [
      ["", "Any"],
      ...languages.map((code) => [code, LANGUAGE_NAMES.of(code)]),
    ]),
    choice("model", "Model", [["", "Default"], ...models.map(({ id }) => [id, id])]),
    choice("channels", "Channels", [
      ["", "Automatic"],
      ["mix", "Mix into one"],
      ["separate", "One speaker each"],
    ]),
    choice("greedy", "Sampling", [
      ["", "Default"],
      ["true", "Greedy"],
    ]),
  );
}

function outputChoices(outputs) {
  const choice = ([name, title]) => {
    const others = outputs.filter((output) => output !== name);
    const onChange = ({ target }) =>
      updatePart("fields", { outputs: target.checked ? [...others, name] : others });
    return label({}, input({ type: "checkbox", checked: outputs.includes(name), onChange }), title);
  };
  return div(
    { id: "outputs", role: "group", "aria-label": "Also make" },
    span({ class: "muted" }, "Also make"),
    Object.entries(OUTPUTS).map(choice),
  );
}

function uploadRow(upload) {
  const { id, file, status, sent, error } = upload;
  const removal = { "aria-label": `Remove ${file.name}`, onClick: () => removeUpload(upload) };
  return li(
    { key: id },
    span({ class: "name" }, file.name),
    span(
      { class: "status", "data-status": status },
      status === "sending" ? `sending ${percent(sent)}` : status,
    ),
    error && button({ onClick: () => sendAgain(upload) }, "Try again"),
    button(removal, "Remove"),
    status === "sending" && progress({ value: sent, "aria-label": "Sent" }),
    error && p({ class: "error", role: "alert" }, error),
  );
}
