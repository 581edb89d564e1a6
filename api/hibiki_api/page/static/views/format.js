// Numbers and times as people read them.

const DATE = new Intl.DateTimeFormat([], {
  month: "short",
  day: "numeric",
  hour: "numeric",
  minute: "2-digit",
});
const twoDigits = (number) => String(number).padStart(2, "0");

export const percent = (fraction) => `${Math.floor(fraction * 100)}%`;
export const dateAndTime = (text) => DATE.format(new Date(text));

/** 0:07, 12:30 or 1:02:03. */
export function clock(seconds) {
  const minutes = Math.floor(seconds / 60);
  const hours = Math.floor(minutes / 60);
  const lead = hours ? `${hours}:${twoDigits(minutes % 60)}` : minutes;
  return `${lead}:${twoDigits(Math.floor(seconds % 60))}`;
}
