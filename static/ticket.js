// Keeps the ticket of the first Start form, so that opening the link again resumes in this browser.
// Without localStorage, only the URL of the participant's own page resumes.
const findField = () => document.querySelector("[data-keep-as]");

function readTicket(field) {
  try {
    return localStorage.getItem(field.dataset.keepAs);
  } catch {
    return null;
  }
}

// In the capture phase, so that it runs before submit.js reads the form.
function storeTicket({ target: form }) {
  const field = findField();
  if (field?.form !== form) return;
  field.value = readTicket(field) ?? field.value;
  try {
    localStorage.setItem(field.dataset.keepAs, field.value);
  } catch {
    // The ticket still makes this form's retries idempotent.
  }
}

addEventListener("submit", storeTicket, true);

const field = findField();
if (readTicket(field)) {
  const button = field.form.querySelector("[data-resume-label]");
  if (button) button.textContent = button.dataset.resumeLabel;
  // A study that is full, paused or closed has a hidden form, which only an earlier participant needs.
  else addEventListener("DOMContentLoaded", () => field.form.requestSubmit());
}
