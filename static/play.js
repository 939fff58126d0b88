// Keyboard input and animation for the form #scene and for the draw of the paid move. Both also work
// without this script. The server applies every move; submit.js sends it and swaps in the response.
//
// No animation blocks input. Within a board, the next choice is swapped in at once and the reveal plays
// on top of it. After a board's last move the swap, which starts the next response time, waits for the
// reveal, and any move key or click skips it.
const TRAVEL_MS = 280;
const TRAVEL_TIMING = { easing: "ease-in-out" };
const SPIN_MS = 560;
const PULSE_MS = 260;
// The time to read an outcome, and to see a choice that has none.
const READ_MS = 700;
const GLANCE_MS = 300;
const SPIN_DEGREES = 900;
const BLINK_COUNT = 4;
const TICKET_JUMP_COUNT = 14;
// A second click sooner than this is a double click, not a choice.
const DOUBLE_CLICK_MS = 300;
// A board that scrolls keeps the token this far from its left edge, as a fraction of its width.
const TOKEN_SCROLL_FRACTION = 0.3;
const FEEDBACK_RETRY_MS = 1200;
const NEEDLE_PATH = "M0-33L5.5-2.5a6 6 0 1 1-11 0z";

const reducedMotion = matchMedia("(prefers-reduced-motion: reduce)");
let isMotionSuppressed = false;
let skipReveal = null;
let lastClickAt = -Infinity;
const revealTimers = [];

const getScene = () => document.getElementById("scene");
const findInScene = (selector) => getScene()?.querySelector(selector);
const clickButton = (selector) => findInScene(`button${selector}:enabled`)?.click();
const isMotionEnabled = () => !reducedMotion.matches && !isMotionSuppressed;
const getMotionMs = (ms) => (isMotionEnabled() ? ms : 0);
const formatTranslation = (x, y) => `translate(${x}px, ${y}px)`;

const scheduleReveal = (callback, delay) => revealTimers.push(setTimeout(callback, delay));

// Shows the first keyframe during `delay`. The element's own style is the end state.
function animate(element, keyframes, duration, delay = 0, options = {}) {
  if (isMotionEnabled()) element?.animate(keyframes, { duration, delay, easing: "ease-out", fill: "backwards", ...options });
}

function getPosition(element) {
  const { e: x, f: y } = element.transform.baseVal[0].matrix;
  return { x, y };
}

function readScene() {
  const anchor = findInScene("[data-token]");
  return { position: anchor && getPosition(anchor), trailLength: findInScene(".trail")?.getTotalLength() };
}

// Moves the token and the trail from their `previous` state, a result of `readScene`, to `node`.
function moveToken(node, move, previous) {
  const anchor = findInScene("[data-token]");
  if (!anchor) return 0;
  const { x, y } = getPosition(node);
  anchor.setAttribute("transform", `translate(${x} ${y})`);
  const [dx, dy] = [previous.position.x - x, previous.position.y - y];
  const middle = "slipped" in move ? formatTranslation(35, 0) : formatTranslation(dx / 2, dy / 2 - 22);
  animate(anchor.firstElementChild, { transform: [formatTranslation(dx, dy), middle, "none"] }, TRAVEL_MS, 0, TRAVEL_TIMING);
  const trail = findInScene(".trail");
  if (trail) {
    trail.setAttribute("d", move.trail);
    const length = trail.getTotalLength();
    animate(trail, { strokeDasharray: [`${previous.trailLength} ${length}`, `${length} ${length}`] }, TRAVEL_MS, 0, TRAVEL_TIMING);
  }
  return getMotionMs(TRAVEL_MS);
}

function moveTokenToFinish(node, delay) {
  const [token, finish] = [findInScene(".token"), findInScene(".finish rect")];
  if (!token || !finish) return;
  const { x, y, width, height } = node.querySelector(".base").getBBox();
  const end = formatTranslation(finish.x.baseVal.value + 10 - getPosition(node).x - x - width / 2, y + height / 2);
  animate(token, { transform: end }, TRAVEL_MS, delay, { fill: "forwards" });
}

// The needle stops in the middle of its sector, so that no draw looks like a near miss.
function spinWheel(wheel, index, delay) {
  const needle = document.createElementNS(wheel.namespaceURI, "path");
  needle.classList.add("needle");
  needle.setAttribute("d", NEEDLE_PATH);
  needle.style.rotate = `${180 * index}deg`;
  wheel.append(needle);
  // The start does not depend on `index`, which would give the outcome away.
  animate(needle, { rotate: [`${90 - SPIN_DEGREES}deg`, needle.style.rotate] }, SPIN_MS, delay, { easing: "cubic-bezier(0.2, 0.5, 0.4, 1)" });
}

function blinkOutcomes(parts, index, delay) {
  for (const [partIndex, part] of parts.entries()) {
    const isLit = (step) => (partIndex + BLINK_COUNT - 1 - step) % parts.length === index;
    const opacity = Array.from({ length: BLINK_COUNT }, (_, step) => (isLit(step) ? 1 : 0.4));
    animate(part, { opacity }, SPIN_MS, delay, { easing: "linear", fill: "none" });
  }
}

// Marks `node` and, unless `outcomeIndex` is hidden, the outcome drawn on it. Returns when that is visible.
function revealOutcome(node, outcomeIndex, delay) {
  node.classList.add("landed");
  if (outcomeIndex === undefined) return delay;
  const parts = [...node.querySelectorAll("[data-outcome]")];
  const wheel = node.querySelector(".wheel");
  const shownAt = delay + getMotionMs(parts.length > 1 ? SPIN_MS : 0);
  for (const part of parts) {
    if (part.dataset.outcome === outcomeIndex) {
      animate(part.querySelector("text, strong"), { scale: [1, 1.35, 1] }, PULSE_MS, shownAt);
      continue;
    }
    // A card's label is dimmed by its colours, which have no single property to animate.
    scheduleReveal(() => part.classList.add("missed"), shownAt);
  }
  if (wheel) spinWheel(wheel, Number(outcomeIndex), delay);
  else if (parts.length > 1) blinkOutcomes(parts, Number(outcomeIndex), delay);
  return shownAt;
}

function clearOutcome(node) {
  node.classList.remove("landed");
  node.querySelector(".needle")?.remove();
  for (const part of node.querySelectorAll(".missed")) part.classList.remove("missed");
}

const findNode = (container, move) => container.querySelector(`[data-key="${move.node}"]`);
const uncover = (element, delay) => animate(element, { clipPath: ["inset(0 0 100%)", "inset(-1rem)"] }, PULSE_MS, delay);

// Plays `move`, the data attributes of a #scene, on the board that is in the document.
function revealMove(node, move, previous) {
  const shownAt = revealOutcome(node, move.outcomeIndex, moveToken(node, move, previous));
  uncover(findInScene(".message"), shownAt);
  return shownAt;
}

function revealWithinBoard(move, previous) {
  const node = findNode(getScene(), move);
  if (!node) return;
  const shownAt = revealMove(node, move, previous);
  // Except on a route, the lottery can be chosen again and must look as it did.
  if (!node.closest(".route-board")) scheduleReveal(() => clearOutcome(node), shownAt + READ_MS);
}

async function revealBoardEnd(move, previous) {
  const node = findNode(getScene(), move);
  if (!node) return;
  getScene().classList.add("ended");
  findInScene(".message").textContent = move.message;
  for (const previousNode of getScene().querySelectorAll(".landed")) clearOutcome(previousNode);
  const shownAt = revealMove(node, move, previous);
  moveTokenToFinish(node, shownAt + PULSE_MS / 2);
  const isGlance = !previous.position && move.outcomeIndex === undefined;
  await new Promise((resolve) => {
    skipReveal = resolve;
    setTimeout(resolve, shownAt + (isGlance ? GLANCE_MS : READ_MS));
  });
  skipReveal = null;
}

// The server has drawn the move already. The highlight slows down and stops on it.
function animateTickets(tickets) {
  const drawn = tickets.find((ticket) => ticket.matches(".drawn"));
  if (!isMotionEnabled()) return 0;
  const highlight = (selected) => tickets.forEach((ticket) => ticket.classList.toggle("drawn", ticket === selected));
  let delay = 0;
  for (let jump = 0; jump < TICKET_JUMP_COUNT; jump++) {
    setTimeout(highlight, delay, tickets[Math.floor(Math.random() * tickets.length)]);
    delay += 70 + 1.2 * jump ** 2;
  }
  highlight(null);
  setTimeout(highlight, delay, drawn);
  animate(drawn, { scale: [1, 1.5, 1] }, 2 * PULSE_MS, delay);
  return delay;
}

function showPaidMove() {
  const section = document.querySelector(".paid-move:has(.tickets)");
  if (!section) return;
  let shownAt = animateTickets([...section.querySelectorAll(".tickets li")]);
  const picture = section.querySelector(".move-picture");
  if (picture) {
    picture.classList.add("ended");
    uncover(picture, shownAt);
    shownAt = revealOutcome(findNode(picture, picture.dataset), picture.dataset.outcomeIndex, shownAt + getMotionMs(PULSE_MS));
  }
  for (const line of section.querySelectorAll(".paid-result > p")) uncover(line, shownAt);
}

function morphCurves(previousPaths) {
  for (const [index, path] of document.querySelectorAll("#insight .value-curve [data-morph]").entries()) {
    if (previousPaths[index]) animate(path, { d: `path("${previousPaths[index]}")`, offset: 0 }, 2 * PULSE_MS);
  }
}

const readCurves = () => [...document.querySelectorAll("#insight .value-curve [data-morph]")].map((path) => path.getAttribute("d"));

// A busy server sends the next choice at once, with the `feedbackUrl` of the feedback on the last one.
// The response to the next move supersedes it, so a quick player causes no further request.
async function loadDeferredFeedback({ feedbackUrl, delayMs }) {
  const scene = getScene();
  document.getElementById("insight").ariaBusy = "true";
  let html = null;
  for (let delay = Number(delayMs); html === null; delay = FEEDBACK_RETRY_MS) {
    await new Promise((resolve) => setTimeout(resolve, delay));
    if (!scene.isConnected) return;
    html = await fetch(feedbackUrl).then((response) => (response.status < 500 ? response.text() : null)).catch(() => null);
  }
  const [panel, curves] = [new DOMParser().parseFromString(html, "text/html").getElementById("insight"), readCurves()];
  if (!panel || !scene.isConnected) return;
  document.getElementById("insight").replaceWith(panel);
  morphCurves(curves);
}

function scrollToToken() {
  const token = findInScene("[data-token]");
  const viewport = token?.closest(".scrolls");
  if (!viewport) return;
  const [tokenRect, viewportRect] = [token.getBoundingClientRect(), viewport.getBoundingClientRect()];
  viewport.scrollLeft += tokenRect.left - viewportRect.left - TOKEN_SCROLL_FRACTION * viewportRect.width;
}

addEventListener("beforeswap", ({ detail: { fragments, waitUntil } }) => {
  const nextScene = fragments.querySelector("#scene");
  if (!nextScene) return;
  revealTimers.splice(0).forEach(clearTimeout);
  const [move, previous] = [nextScene.dataset, readScene()];
  const [curves, deferred] = [readCurves(), fragments.querySelector("[data-feedback-url]")];
  // If another tab has played on, the last move was not made from the position that is shown.
  const isNextMove = nextScene.elements.sequence.value - getScene().elements.sequence.value === 1;
  if (findInScene("#all-states")?.open) fragments.querySelector("#all-states")?.setAttribute("open", "");
  if (isNextMove && "endedBoard" in move) waitUntil(revealBoardEnd(move, previous));
  const onSwapped = () => {
    scrollToToken(); // before an animation displaces the token
    if (isNextMove && !("endedBoard" in move)) revealWithinBoard(move, previous);
    morphCurves(curves);
    if (deferred) loadDeferredFeedback(deferred.dataset);
    showPaidMove();
  };
  addEventListener("afterswap", onSwapped, { once: true });
});

addEventListener("submit", ({ target, submitter }) => {
  if (target !== getScene() || target.querySelector(".target.chosen")) return;
  findInScene(`.target[data-action="${CSS.escape(submitter?.value ?? "")}"]`)?.classList.add("chosen");
});

addEventListener("keydown", (event) => {
  if (event.altKey || event.ctrlKey || event.metaKey || event.shiftKey) return;
  const shortcut = `[aria-keyshortcuts="${CSS.escape(event.key)}"]`;
  if (!findInScene(shortcut)) return;
  event.preventDefault();
  if (event.repeat) return; // auto-repeat must not submit further moves
  if (skipReveal) skipReveal();
  else clickButton(shortcut);
});

addEventListener("click", (event) => {
  const { target, detail, timeStamp } = event;
  if (!target.closest("#scene")) return;
  const isDoubleClick = detail > 1 && timeStamp - lastClickAt < DOUBLE_CLICK_MS;
  lastClickAt = timeStamp;
  if (isDoubleClick || skipReveal) event.preventDefault();
  if (isDoubleClick) return;
  if (skipReveal) skipReveal();
  else if (target.matches(".target")) clickButton(`[value="${CSS.escape(target.dataset.action)}"]`);
});

scrollToToken();
// A reload shows the result at once, so that it does not look like a new draw.
isMotionSuppressed = performance.getEntriesByType("navigation")[0]?.type !== "navigate";
showPaidMove();
isMotionSuppressed = false;
