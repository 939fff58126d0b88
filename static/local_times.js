// Rewrites each <time> from UTC to the browser's time zone, in the page's language.
const format = new Intl.DateTimeFormat(document.documentElement.lang, {
  weekday: "short",
  year: "numeric",
  month: "short",
  day: "numeric",
  hour: "numeric",
  minute: "2-digit",
  timeZoneName: "short",
});

for (const time of document.querySelectorAll("time[datetime]")) time.textContent = format.format(new Date(time.dateTime));
