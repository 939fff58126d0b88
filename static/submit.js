// Submits every POST form on a participant's page with timing and retries. The forms also work without it.
// Each form carries a sequence number or a ticket, so sending it again is idempotent.
//
// A redirect is followed. Any other response replaces the elements with the same ids, so the URL never
// becomes that of a POST request. Other scripts observe this through two events on `window`:
//   beforeswap  detail.fragments is the parsed response; detail.waitUntil(promise) delays the swap
//   afterswap   the new elements are in the document
const MIN_TIMEOUT_MS = 10000;
const MAX_RETRY_DELAY_MS = 5000;

const retryNotice = document.getElementById("retry-notice");
const liveRegion = document.getElementById("live-region");

let shownAt = performance.now();
let lostFocus = false;
let isSubmitting = false;

// Resolves after `delayMs`, or earlier if the connection returns.
function waitForRetry(delayMs) {
  return new Promise((resolve) => {
    setTimeout(resolve, delayMs);
    addEventListener("online", resolve, { once: true });
  });
}

async function postWithRetry(form, body) {
  for (let delayMs = 250; ; delayMs = Math.min(2 * delayMs, MAX_RETRY_DELAY_MS)) {
    let cause = "connection";
    try {
      const response = await fetch(form.getAttribute("action") ?? location.href, {
        method: "POST",
        body,
        headers: { "X-Fragment": "true" },
        // The timeout grows to 30 s, so that a slow connection succeeds eventually.
        signal: AbortSignal.timeout?.(MIN_TIMEOUT_MS + 4 * delayMs),
      });
      if (response.status < 500 && response.status !== 429) return { response, html: await response.text() };
      cause = "server";
    } catch {
      // No response. Retrying is correct whether or not the submission was stored.
    }
    // `body` may be stored already, so later edits could not be sent.
    form.inert = true;
    for (const message of retryNotice.children) message.hidden = message.dataset.cause !== cause;
    retryNotice.hidden = false;
    await waitForRetry(delayMs);
  }
}

function encodeForm(form, submitter) {
  const body = new URLSearchParams(new FormData(form));
  if (submitter?.name) body.set(submitter.name, submitter.value);
  body.set("response_ms", Math.round(performance.now() - shownAt));
  body.set("lost_focus", lostFocus);
  return body;
}

async function swapFragments(fragments) {
  const pending = [];
  dispatchEvent(new CustomEvent("beforeswap", { detail: { fragments, waitUntil: (promise) => pending.push(promise) } }));
  await Promise.all(pending);
  for (const element of [...fragments.children]) document.getElementById(element.id)?.replaceWith(element);
  dispatchEvent(new CustomEvent("afterswap"));
}

// Focuses the first error message, and returns whether there is one.
function focusError() {
  const error = document.querySelector("[data-fault]");
  error?.focus({ preventScroll: true });
  error?.scrollIntoView({ block: "center" });
  return Boolean(error);
}

function restoreFocus(container, submitter) {
  const sameButton = container.querySelector(`button[value="${CSS.escape(submitter?.value ?? "")}"]:enabled`);
  (sameButton ?? container.querySelector("button:enabled, [data-finished]"))?.focus({ preventScroll: true });
}

function getSpokenText(element) {
  const copy = element.cloneNode(true);
  for (const hidden of copy.querySelectorAll("[aria-hidden=true]")) hidden.remove();
  return copy.textContent;
}

function announceChanges(container) {
  const elements = [...container.querySelectorAll(".message"), ...container.querySelectorAll("[data-say]")];
  liveRegion.textContent = elements.map(getSpokenText).join(". ");
}

function navigateTo(url) {
  history.scrollRestoration = "manual"; // the next step has the same URL, but starts at the top
  location.assign(url);
}

addEventListener("submit", async (event) => {
  const { target: form, submitter } = event;
  if (form.method !== "post" || event.defaultPrevented) return;
  event.preventDefault();
  if (isSubmitting) return;
  isSubmitting = true;
  const hadFocus = form.contains(document.activeElement);
  form.ariaBusy = "true";
  submitter?.classList.add("chosen");
  const { response, html } = await postWithRetry(form, encodeForm(form, submitter));
  retryNotice.hidden = true;
  if (response.redirected) return navigateTo(response.url);

  const fragments = new DOMParser().parseFromString(html, "text/html").body;
  const container = [...fragments.children].find(({ id }) => document.getElementById(id)?.contains(form));
  if (!container) return navigateTo(location.pathname + location.search);
  await swapFragments(fragments);
  announceChanges(container);
  if (!focusError() && hadFocus) restoreFocus(container, submitter);
  // A rejected submission is still being answered, so its response time continues.
  if (response.ok) [shownAt, lostFocus] = [performance.now(), !document.hasFocus()];
  isSubmitting = false;
});

// A response is so fast that a double click or key auto-repeat would also submit the next form.
// Only a board's buttons are meant to be pressed in quick succession.
addEventListener("click", (event) => {
  if (event.detail > 1 && event.target.closest("form:not(.scene) button")) event.preventDefault();
});
addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || !event.target.matches("button, input")) return;
  // A submission is final, so Enter in a field submits only if there is no other field to answer.
  const fields = event.target.form?.querySelectorAll("input:not([type=hidden]), textarea") ?? [];
  const isOnlyTextField = fields.length === 1 && event.target.type === "text";
  if (event.repeat || (event.target.matches("input") && !isOnlyTextField)) event.preventDefault();
});

// A page from the back/forward cache shows an earlier state, with its form still busy.
addEventListener("pageshow", ({ persisted }) => persisted && location.reload());
addEventListener("blur", () => (lostFocus = true));
document.addEventListener("visibilitychange", () => (lostFocus ||= document.hidden));
focusError();
