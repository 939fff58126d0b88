// Keeps the unsent answers of a participant's form in localStorage, and restores them on every visit.
// A draft's key is its form's action and sequence number, so it never fills another step's form.
const KEY_PREFIX = "draft ";
const MAX_AGE_MS = 7 * 24 * 60 * 60 * 1000;
const FIELD_SELECTOR = "input[name]:not([type=hidden]), textarea[name]";

const listFields = (form) => [...form.querySelectorAll(FIELD_SELECTOR)];
const isCheckable = ({ type }) => type === "radio" || type === "checkbox";
const getKey = (form) => `${KEY_PREFIX}${form.getAttribute("action")} ${form.elements.sequence.value}`;
const findForm = () => document.querySelector(`main form :is(${FIELD_SELECTOR})`)?.form;

// Storage can be disabled or full. The form then works without drafts.
function ignoreStorageErrors(operation) {
  try {
    operation();
  } catch (error) {
    console.warn("drafts are unavailable:", error);
  }
}

function saveDraft() {
  const form = findForm();
  const values = listFields(form).map((field) => (isCheckable(field) ? field.checked : field.value));
  localStorage.setItem(getKey(form), JSON.stringify({ savedAt: Date.now(), values }));
}

function restoreDraft() {
  const form = findForm();
  const draft = form && JSON.parse(localStorage.getItem(getKey(form)));
  if (!draft) return;
  for (const [index, field] of listFields(form).entries()) {
    field[isCheckable(field) ? "checked" : "value"] = draft.values[index];
  }
  form.dispatchEvent(new Event("change", { bubbles: true }));
}

// Deletes this participant's other drafts, which were submitted or withdrawn, and everyone's expired ones.
function deleteStaleDrafts() {
  const form = findForm();
  for (const key of Object.keys(localStorage).filter((key) => key.startsWith(KEY_PREFIX))) {
    const isSuperseded = key.startsWith(`${KEY_PREFIX}${location.pathname}/`) && key !== (form && getKey(form));
    const isExpired = Date.now() - JSON.parse(localStorage.getItem(key)).savedAt > MAX_AGE_MS;
    if (isSuperseded || isExpired) localStorage.removeItem(key);
  }
}

addEventListener("input", () => ignoreStorageErrors(saveDraft));
addEventListener("afterswap", () => findForm() && ignoreStorageErrors(deleteStaleDrafts));
// A second tab follows the first, because either may submit a timed page at its deadline.
addEventListener("storage", ({ key }) => findForm() && key === getKey(findForm()) && ignoreStorageErrors(restoreDraft));
ignoreStorageErrors(restoreDraft);
// An error page, or the notice for an expired participant, leads back to the step.
if (!document.querySelector("[data-keeps-drafts]")) ignoreStorageErrors(deleteStaleDrafts);
