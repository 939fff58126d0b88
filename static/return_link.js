// Stores a return link, and submits it when this browser starts a later session at the recruiter.
// This is a classic script, so that it runs before exit.js can leave the page.
{
  const { storageKey, returnLink } = document.currentScript.dataset;
  try {
    if (returnLink) localStorage.setItem(storageKey, returnLink);
    else document.querySelector("[name=return_link]").value ||= localStorage.getItem(storageKey) ?? "";
  } catch {
    // Without localStorage, the participant starts with their id or pastes the link.
  }
}
