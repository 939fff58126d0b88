// Counts down a page's minimum and maximum time, and submits the page at its deadline.
// The server measures both. Each response carries the seconds that remain, and nothing is stored here.
const TICK_MS = 100;
const WARNING_SECONDS = [60, 20];

const liveRegion = document.getElementById("live-region");

// The wall clock keeps running while a device sleeps, unlike performance.now().
const [navigation] = performance.getEntriesByType("navigation");
let receivedAt = Date.now() - (performance.now() - (navigation?.responseStart || performance.now()));
let previousSeconds = 0;

// Updates the text of `clock`, and returns its remaining whole seconds; 0 if there is no such clock.
function updateClock(clock) {
  if (!clock) return 0;
  const seconds = Math.max(0, Math.ceil(clock.dataset.seconds - (Date.now() - receivedAt) / 1000));
  const time = `${Math.floor(seconds / 60)}:${String(seconds % 60).padStart(2, "0")}`;
  const text = clock.dataset.template.replace("{time}", time);
  if (clock.textContent !== text) clock.textContent = text;
  return seconds;
}

function updateWait(form) {
  const notice = document.getElementById("wait-notice");
  if (!notice || notice.hidden) return;
  const button = form.querySelector("button");
  button.setAttribute("aria-describedby", "wait-left");
  button.disabled = updateClock(document.getElementById("wait-left")) > 0;
  if (button.disabled) return;
  button.removeAttribute("aria-describedby");
  notice.hidden = true;
  liveRegion.textContent = notice.dataset.endMessage;
}

function updateDeadline(form) {
  const [notice, clock] = ["time-up", "time-left"].map((id) => document.getElementById(id));
  if (!notice) return;
  const seconds = updateClock(clock);
  if (WARNING_SECONDS.some((limit) => seconds <= limit && limit < previousSeconds)) liveRegion.textContent = clock.textContent;
  previousSeconds = seconds;
  if (seconds > 0) return;
  if (notice.hidden) {
    for (const player of form.querySelectorAll("audio, video")) player.pause();
    form.closest(".card").hidden = clock.hidden = true;
    notice.hidden = false;
    liveRegion.textContent = notice.querySelector("p").textContent;
  }
  // submit.js ignores this while another submission is pending, and that one may yet be rejected.
  form.requestSubmit(notice.querySelector("button"));
}

function updateTimers() {
  const form = document.getElementById("answers");
  if (!form) return;
  updateWait(form);
  updateDeadline(form);
}

addEventListener("afterswap", () => (receivedAt = Date.now()));
setInterval(updateTimers, TICK_MS);
updateTimers();
