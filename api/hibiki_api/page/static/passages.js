// A job's words, in passages. Adding words replaces only the passages that grow, and drawing skips
// the rest, so a recording of hours costs little more than a short one.

const PAUSE_SECONDS = 2;
const MOST_WORDS = 120;
// A player rounds the time that it seeks to, which can land just before a word.
const SEEK_ERROR_SECONDS = 0.001;

/** Each passage is one channel's words between two pauses. */
export function withWords(passages, words) {
  const grown = [...passages];
  for (const word of words) {
    const index = grown.findLastIndex(([first]) => first.channel === word.channel);
    const passage = grown[index];
    if (passage?.length < MOST_WORDS && word.start - passage.at(-1).end < PAUSE_SECONDS) {
      grown[index] = [...passage, word];
    } else {
      grown.push([word]);
    }
  }
  return grown;
}

/** When a word sounds in the English audio, and about when in a dubbed video. */
export const inAudio = (word) => word;
export const inVideo = (word) => ({ start: word.source_start, end: word.source_end });

/** The words that sound at this time: one for each channel that is speaking. */
export function wordsAt(passages, seconds, timeOf) {
  const now = seconds + SEEK_ERROR_SECONDS;
  const spans = (first, last) => timeOf(first).start <= now && now < timeOf(last).end;
  return passages
    .filter((passage) => spans(passage[0], passage.at(-1)))
    .flatMap((passage) => passage.findLast((word) => spans(word, word)) ?? []);
}
