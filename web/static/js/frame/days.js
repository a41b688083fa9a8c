// The heading that a moment belongs under, by the viewer's own calendar.

const DAY_MS = 24 * 3600 * 1000;

const midnight = (moment) => new Date(moment).setHours(0, 0, 0, 0);

export function dayOf(moment, now = new Date()) {
  const age = Math.round((midnight(now) - midnight(moment)) / DAY_MS);
  if (age <= 1) return age === 1 ? "Yesterday" : "Today";
  const year = moment.getFullYear() === now.getFullYear() ? undefined : "numeric";
  return moment.toLocaleDateString("en", age < 7 ? { weekday: "long" } : { month: "long", day: "numeric", year });
}
