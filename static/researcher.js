// Polls the [data-live] elements until htmx has loaded, because its CDN may be slow or unreachable.
async function refreshElement(element) {
  const response = await fetch(element.getAttribute("hx-get"), {
    headers: { "HX-Request": "true" },
  });
  const destination = response.headers.get("HX-Redirect");
  if (destination) return location.assign(destination);
  if (response.status === 404) return location.reload();
  if (!response.ok) return;
  const html = await response.text();
  if (element.isConnected && !window.htmx) replaceKeepingFocus(element, html);
}

function replaceKeepingFocus(element, html) {
  const focused = document.activeElement;
  const [parent, hadFocus] = [element.parentNode, element.contains(focused)];
  const findCandidates = () =>
    [...parent.querySelectorAll(focused.localName)].filter(({ id, href }) => id === focused.id && href === focused.href);
  const index = hadFocus ? findCandidates().indexOf(focused) : -1;
  element.outerHTML = html;
  if (hadFocus) findCandidates()[index]?.focus({ preventScroll: true });
}

// The polled item has been deleted or unshared, which the reloaded page explains.
addEventListener("htmx:response:error", ({ detail }) => detail.ctx.response.status === 404 && location.reload());

async function pollLiveElements() {
  if (window.htmx) return;
  await Promise.allSettled([...document.querySelectorAll("[data-live]")].map(refreshElement));
  setTimeout(pollLiveElements, 1000 * (document.querySelector("[data-live]")?.dataset.live ?? 1));
}

setTimeout(pollLiveElements, 1000);

addEventListener("focusin", ({ target }) => target.matches("[data-select]") && target.select());

// A slow form shows its progress bar while it is submitted, but not after back navigation.
const toggleProgress = (root, isVisible) =>
  root.querySelectorAll("[data-waiting]").forEach((bar) => (bar.hidden = !isVisible));
addEventListener("submit", ({ target }) => toggleProgress(target, true));
addEventListener("pageshow", () => toggleProgress(document, false));
