// Shows a question as soon as the choices above it satisfy its display rules.
// data-triggers pairs each radio group with the values that do. The server evaluates the rules again.
function isTriggered([name, values]) {
  return values.includes(document.querySelector(`[name="${name}"]:checked:enabled`)?.value);
}

// In document order, so that hiding a question also hides those that depend on it.
function updateFollowUps() {
  for (const fieldset of document.querySelectorAll("[data-triggers]")) {
    fieldset.hidden = fieldset.disabled = !JSON.parse(fieldset.dataset.triggers).every(isTriggered);
  }
}

addEventListener("change", updateFollowUps);
updateFollowUps();
