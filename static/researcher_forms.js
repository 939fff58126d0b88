// Keeps what a researcher has typed. The server deduplicates submissions (web/submissions.py).
const STORAGE_KEY = "playprint:unsaved-fields";
const pageUrl = location.pathname + location.search;

const isToggle = (control) => control.type === "checkbox" || control.type === "radio";

function isEdited(control) {
  if (isToggle(control)) return control.checked !== control.defaultChecked;
  if (control.type !== "select-one") return control.value !== control.defaultValue;
  return control.selectedIndex !== Math.max(0, [...control.options].findLastIndex((option) => option.defaultSelected));
}

function listControls(root = document) {
  const excluded = "[type=hidden], [type=password], [type=file], [type=range], [readonly]";
  return [...root.querySelectorAll(`form[method=post] :is(input, textarea, select)[name]:not(${excluded})`)];
}

const getControlKey = (control) =>
  JSON.stringify([control.form.getAttribute("action"), control.form.dataset.subject, control.name, isToggle(control) && control.value]);

function storeEdits() {
  const edited = listControls().filter(isEdited);
  // Edits keep the values that they were based on, so that saving them still detects a conflict.
  const controls = [...edited, ...new Set(edited.flatMap(({ form }) => form.elements.original ?? []))];
  const values = controls.map((control) => [getControlKey(control), isToggle(control) ? control.checked : control.value]);
  if (values.length) sessionStorage.setItem(STORAGE_KEY, JSON.stringify({ pageUrl, values }));
}

// Restores the edits after a detour through an error page, the sign-in page or the Back button.
function restoreEdits() {
  const stored = JSON.parse(sessionStorage.getItem(STORAGE_KEY));
  if (!stored) return;
  const isBack = performance.getEntriesByType("navigation")[0]?.type === "back_forward";
  // The browser's own error page can replace the form in the history, so that Back skips the form.
  if (document.querySelector("[data-error-page]") || (isBack && stored.pageUrl !== pageUrl)) {
    return sessionStorage.setItem(STORAGE_KEY, JSON.stringify({ ...stored, isInterrupted: true }));
  }
  sessionStorage.removeItem(STORAGE_KEY);
  const isAfterSignIn = document.referrer.startsWith(document.querySelector(".brand").href + "sign-in");
  if (stored.pageUrl !== pageUrl || !(stored.isInterrupted || isBack || isAfterSignIn)) return;
  const values = new Map(stored.values);
  const controls = [...listControls(), ...document.getElementsByName("original")];
  for (const control of controls.filter((control) => values.has(getControlKey(control)))) {
    control[isToggle(control) ? "checked" : "value"] = values.get(getControlKey(control));
    control.closest("details")?.setAttribute("open", "");
  }
  const form = document.querySelector("[data-confirm-exit]");
  if (form && listControls(form).some(isEdited)) form.querySelector("[data-restored]").hidden = false;
}

function renewSubmissionKeys() {
  const key = crypto.getRandomValues(new Uint32Array(4)).join("-");
  for (const field of document.getElementsByName("submission_key")) field.value = key;
}

// A form with [data-confirm-exit] asks before its page is left in any way but its own buttons
// or a [data-cancel] control.
let isExitConfirmed = false;

addEventListener("click", ({ target, detail: clickCount }) => {
  isExitConfirmed = Boolean(target.closest("[data-cancel]"));
  // The page outlives a form that opens a new tab, so only a double click is a repetition.
  const button = target.closest("button");
  if ((button?.formTarget || button?.form?.target) === "_blank" && clickCount <= 1) renewSubmissionKeys();
});

addEventListener("submit", ({ target }) => (isExitConfirmed ||= target.matches("[data-confirm-exit]")));

addEventListener("beforeunload", (event) => {
  const form = document.querySelector("[data-confirm-exit]");
  const isUnsaved = form && ("unsaved" in form.dataset || listControls(form).some(isEdited));
  if (isUnsaved && !isExitConfirmed) event.preventDefault();
});

addEventListener("pagehide", storeEdits);
addEventListener("pageshow", ({ persisted }) => persisted && renewSubmissionKeys());
restoreEdits();
