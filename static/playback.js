// Ticks a hidden checkbox for each audio or video file that has been played in full.
// Skipping ahead does not count, because `played` holds only the ranges that were played.
const TOLERANCE_SECONDS = 0.5;

function getPlayedSeconds({ played }) {
  return Array.from({ length: played.length }, (_, index) => played.end(index) - played.start(index)).reduce((a, b) => a + b, 0);
}

function recordPlayback({ target: player }) {
  const checkbox = document.getElementsByName(`played.${player.dataset.media}`)[0];
  const tolerance = Math.min(TOLERANCE_SECONDS, player.duration / 4);
  if (!checkbox || checkbox.checked || !(getPlayedSeconds(player) >= player.duration - tolerance)) return;
  checkbox.checked = true;
  checkbox.dispatchEvent(new Event("input", { bubbles: true }));
}

function enableTracking(root) {
  for (const field of root.querySelectorAll("[name=playback_tracked]")) field.disabled = false;
}

// Media events do not bubble.
for (const type of ["timeupdate", "ended"]) addEventListener(type, recordPlayback, true);
addEventListener("beforeswap", ({ detail: { fragments } }) => {
  enableTracking(fragments);
  for (const checkbox of fragments.querySelectorAll("[name^='played.']")) {
    checkbox.checked = Boolean(document.getElementsByName(checkbox.name)[0]?.checked);
  }
});
enableTracking(document);
