// A job's words. They scroll to keep up, until the user scrolls them.

import { playFrom, resumeFollowing, stopFollowing, timeIn } from "../actions/playback.js";
import { hasEnded } from "../jobs.js";
import { Component, createRef, h } from "../vendor/preact.js";
import { clock } from "./format.js";
import { tags } from "./tags.js";

const { button, div, p, span, strong, time } = tags;

const topOf = (element) => element.getBoundingClientRect().top;

export const transcript = (card) =>
  div(
    { class: "transcript" },
    h(Scroller, { card }),
    !card.following && button({ onClick: resumeFollowing }, "Follow along"),
  );

class Scroller extends Component {
  box = createRef();
  // Where this last scrolled to. A scroll that ends anywhere else is the user's.
  top = 0;

  componentDidUpdate() {
    const box = this.box.current;
    const { following, job, spoken } = this.props.card;
    if (!following || (hasEnded(job) && spoken.length === 0)) return;
    const word = box.querySelector(".spoken");
    const below = word ? topOf(word) - topOf(box) : box.scrollHeight;
    box.scrollTop += below - box.clientHeight / 2;
    this.top = box.scrollTop;
  }

  onScroll = ({ target: box }) => {
    // The browser also scrolls, to stay within words that have shrunk.
    this.top = Math.min(this.top, box.scrollHeight - box.clientHeight);
    if (this.props.card.following && Math.abs(box.scrollTop - this.top) > 1) stopFollowing();
  };

  render({ card }) {
    const { passages, spoken } = card;
    return div(
      { id: "words", ref: this.box, tabIndex: 0, onScroll: this.onScroll },
      passages.map((words) =>
        h(Passage, {
          words,
          timeOf: timeIn(card),
          spoken: spoken.find((word) => words.includes(word)),
        }),
      ),
    );
  }
}

class Passage extends Component {
  shouldComponentUpdate(next) {
    return Object.keys(next).some((name) => next[name] !== this.props[name]);
  }

  render({ words, spoken, timeOf }) {
    const draw = (word) => [
      span({ class: word === spoken ? "spoken" : null, onClick: () => playFrom(word) }, word.text),
      " ",
    ];
    const [first] = words;
    const channel =
      Number.isInteger(first.channel) &&
      strong(
        { class: `channel ${first.channel % 2 ? "odd" : "even"}` },
        `Channel ${first.channel + 1}`,
      );
    return div(
      { class: "passage" },
      time({}, clock(timeOf(first).start)),
      p({}, channel, words.flatMap(draw)),
    );
  }
}
