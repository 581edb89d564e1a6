// The whole page, as a function of the state.

import { signIn, signOut } from "../actions/session.js";
import { card } from "./card.js";
import { list } from "./list.js";
import { microphone } from "./microphone.js";
import { tags } from "./tags.js";
import { uploader } from "./uploader.js";

const { a, button, div, form, h1, h2, header, input, label, main, p } = tags;

export const page = (state) => [
  header(
    {},
    h1({}, "Hibiki"),
    p({}, "Speech in, English speech out"),
    a({ href: "openapi.json" }, "OpenAPI"),
    state.access === "open" && state.key && button({ onClick: signOut }, "Sign out"),
  ),
  div(
    { class: "notices" },
    state.away && p({ id: "away", role: "alert" }, "The service is away. Trying again…"),
    state.problem && p({ id: "problem", role: "alert" }, state.problem),
  ),
  state.access === "locked" && signInForm(),
  state.access === "open" &&
    main(
      {},
      div({ class: "column" }, uploader(state), microphone(state.live), card(state)),
      list(state),
    ),
];

function signInForm() {
  const onSubmit = (event) => {
    event.preventDefault();
    signIn(event.target.elements.key.value.trim());
  };
  return form(
    { id: "sign-in", class: "panel", onSubmit },
    h2({}, "Sign in"),
    label({ for: "key" }, "API key"),
    input({ id: "key", type: "password", autocomplete: "off", required: true, autofocus: true }),
    button({ class: "primary" }, "Use key"),
  );
}
