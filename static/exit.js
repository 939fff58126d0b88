// Follows an exit that redirects by itself. In a frame, the page around it decides where people go.
function followExit() {
  const link = document.querySelector("a[data-redirects]");
  // A busy form is ticket.js resuming an earlier participant of a study that is now full.
  if (link && parent === window && !document.querySelector("form[aria-busy=true]")) location.replace(link.href);
}

addEventListener("load", followExit);
addEventListener("afterswap", followExit);
