// The board editor. It stores the edits; the server renders and scores the result.
const $ = (id) => document.getElementById(id);
const { Inspector } = await import($("inspector").dataset.scriptUrl);

const MAX_UNDO_STEPS = 50;
const ARROW_OFFSETS = { ArrowUp: [1, 0], ArrowDown: [-1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] };
const KEPT = "Your changes are kept in this tab.";

const form = $("editor");
const fields = form.elements;
const storageKey = `playprint:${location.pathname}`;
let { edits = {}, undoStack = [] } = JSON.parse(sessionStorage.getItem(storageKey) ?? "{}");
// The first cell of a lane board is a wall, which has no payoff to edit.
const findFirstEditable = () => [...document.querySelectorAll(".pick")].find(({ dataset }) => JSON.parse(dataset.node).payoff !== null);
let selectedId = findFirstEditable()?.id ?? "cell-1-1";
let activeAnimation = null;
let isSaving = false;

// Resolves to the response and its parsed HTML, or to an `error` message.
async function postForm(url, body) {
  try {
    const response = await fetch(url, { method: "POST", body });
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    if (response.url.startsWith(document.querySelector(".brand").href + "sign-in")) return { error: `You are signed out. Reload the page to sign in. ${KEPT}` };
    return response.ok ? { response, page } : { error: (page.querySelector("main p") ?? page.body).textContent };
  } catch {
    return { error: `The server did not answer. ${KEPT}` };
  }
}

// Returns a function that fetches fragments from `path`. Requests are sequential, and calls
// during a request are coalesced into one more request with the latest state.
function createRefresher(path, onBusy, onResponse) {
  let pendingRequest = null;
  let isStale = false;
  async function sendRequests() {
    onBusy(true);
    while (isStale) {
      await Promise.resolve(); // lets the caller finish its changes
      isStale = false;
      const body = new URLSearchParams(new FormData(form));
      body.delete("submission_key");
      onResponse(await postForm(`${location.pathname}/${path}`, body));
    }
    pendingRequest = null;
    onBusy(false);
  }
  return () => {
    isStale = true;
    return (pendingRequest ??= sendRequests());
  };
}

function replaceFragments(page) {
  for (const fragment of [...page.body.children]) $(fragment.id).replaceWith(fragment);
}

const showError = (id, message = "") => Object.assign($(id), { textContent: message, hidden: !message });

const refreshScore = createRefresher("score", (isBusy) => ($("scoring").ariaBusy = isBusy), ({ page, error }) => {
  if (page) replaceFragments(page);
  else $("score").textContent = `No score. ${error}`;
});

const refreshView = createRefresher("view", () => {}, ({ page, error }) => {
  showError("trouble", error);
  if (!page) return;
  const focused = document.activeElement;
  const { scrollLeft } = $("stage").firstElementChild;
  replaceFragments(page);
  $("stage").firstElementChild.scrollLeft = scrollLeft;
  selectNode($(selectedId) ? selectedId : "cell-1-1");
  if (!focused.isConnected) $(focused.id)?.focus({ preventScroll: true });
});

// An edit has the same fields as the original data that the server renders, and replaces it.
const getEditKey = ({ board, row, col, state }) => JSON.stringify([board, row, col, state]);

function getEdited(json) {
  const rendered = JSON.parse(json);
  return structuredClone(edits[getEditKey(rendered)]) ?? rendered;
}

function storeEdit(edit, change) {
  change(edit);
  commitEdits({ ...edits, [getEditKey(edit)]: edit });
}

const editor = {
  getNode: () => getEdited($(selectedId).dataset.node),
  getRules: () => getEdited($("stage").dataset.rules),
  listNodes: () => [...document.querySelectorAll(".pick")].map(({ dataset }) => getEdited(dataset.node)),
  updateNode: (change) => storeEdit(editor.getNode(), change),
  updateRules: (change) => storeEdit(editor.getRules(), change),
  // Drops the edits of the cells that the new size removes. A route keeps one move for each column after its start.
  resizeGrid(axis, length) {
    const rules = editor.getRules();
    if (axis === 1 && "route" in $("stage").dataset) rules.moves = Math.max(1, length - 1);
    rules.size[axis] = length;
    const isRemoved = ({ board, row, col }) => board === rules.board && (row > rules.size[0] || col > rules.size[1]);
    const kept = Object.entries(edits).filter(([, edit]) => !isRemoved(edit));
    commitEdits({ ...Object.fromEntries(kept), [getEditKey(rules)]: rules });
  },
  focusNode: () => $(selectedId).focus(),
  undo: () => undoStack.length && commitEdits(undoStack.pop(), false),
  async addState(edit) {
    storeEdit(edit, () => {});
    await refreshView();
    const index = editor.listNodes().findIndex(({ state }) => state === edit.state);
    if (index >= 0) selectNode(`cell-1-${index + 1}`);
  },
};
const inspector = new Inspector(editor);

function selectNode(id) {
  if (id !== selectedId) inspector.showInputError("");
  selectedId = id;
  for (const node of document.querySelectorAll(".pick")) {
    node.ariaChecked = node.id === id;
    node.tabIndex = node.id === id ? 0 : -1;
  }
  inspector.render();
}

function commitEdits(next, isUndoable = true) {
  if (isUndoable) undoStack = [...undoStack, edits].slice(-MAX_UNDO_STEPS);
  edits = next;
  sessionStorage.setItem(storageKey, JSON.stringify({ edits, undoStack }));
  fields.cells.value = JSON.stringify(Object.values(edits));
  $("undo").disabled = !undoStack.length;
  $("reset-all").disabled = !Object.keys(edits).length;
  showError("save-error");
  inspector.render();
  refreshView();
  refreshScore();
}

function showBoard(number) {
  fields.board.value = number;
  history.replaceState(null, "", `?board=${number}`);
  refreshView();
}

// The stored edits are removed only once the server has saved them.
async function submitEdits(submitter) {
  if (isSaving) return;
  isSaving = true;
  const url = submitter?.getAttribute("formaction");
  const { response, error } = await postForm(url ?? form.action, new URLSearchParams(new FormData(form)));
  isSaving = false;
  showError("save-error", error && `Not saved. ${error}`);
  if (error) return;
  if (!url) sessionStorage.removeItem(storageKey);
  location.assign(response.url);
}

async function animatePlay() {
  const animation = (activeAnimation = {});
  fields.seed.value++;
  await refreshView();
  const container = $("watched");
  const token = container.querySelector(".token");
  const path = container.dataset.path.split(",");
  const duration = Math.min(600, 9000 / path.length);
  const easing = matchMedia("(prefers-reduced-motion)").matches ? "step-start" : "ease-in-out";
  for (let move = 1; move < path.length && container.isConnected && activeAnimation === animation; move++) {
    const translate = [path[move - 1], path[move]];
    const transform = translate[0] === translate[1] ? ["none", "translateY(-10px)", "none"] : ["none", "none"];
    $("move").textContent = `Move ${move} of ${path.length - 1}`;
    await token.animate({ translate, transform }, { duration, easing, fill: "forwards" }).finished;
  }
  if (activeAnimation === animation && !container.isConnected) $("move").textContent = "";
}

// A response can replace the board between a press and its release, which then is no click.
addEventListener("pointerdown", ({ target, pointerType }) => {
  if (pointerType !== "mouse" || !target.closest(".pick")) return;
  document.activeElement.blur();
  selectNode(target.closest(".pick").id);
});

addEventListener("click", (event) => {
  const node = event.target.closest(".pick");
  const link = event.target.closest('a[href^="?board="]');
  if (node) selectNode(node.id);
  if (link) {
    event.preventDefault();
    showBoard(new URL(link.href).searchParams.get("board"));
  }
});

addEventListener("keydown", (event) => {
  const { key, target } = event;
  if (event.ctrlKey || event.metaKey || event.altKey) {
    if (key !== "z" || target.matches("input:not([type=checkbox], [type=range])")) return;
    event.preventDefault(); // the browser would also undo a keystroke in the last edited input
    editor.undo();
    return;
  }
  if (!target.matches(".pick")) return;
  if (key in ARROW_OFFSETS) {
    const [row, col] = selectedId.split("-").slice(1).map(Number);
    const [rowOffset, colOffset] = ARROW_OFFSETS[key];
    const isGraph = "state" in editor.getNode();
    const next = $(isGraph ? `cell-1-${col + colOffset - rowOffset}` : `cell-${row + rowOffset}-${col + colOffset}`);
    event.preventDefault();
    if (next) selectNode(next.id);
    next?.focus();
  } else if (/^([\d.-]|Enter)$/.test(key)) {
    // The browser then types the pressed key into the focused input.
    $("payoff")?.focus();
    $("payoff")?.select();
  } else {
    $({ c: "coin", l: "locked", w: "wall" }[key.toLowerCase()])?.click();
  }
});

addEventListener("submit", (event) => {
  if (event.target === form) submitEdits(event.submitter);
  else if (event.target === $("jump")?.form) showBoard($("jump").value);
  else return;
  event.preventDefault();
});

addEventListener("online", () => commitEdits(edits, false));
$("sliders").addEventListener("input", refreshView);
// Enter in a slider would save the design.
$("sliders").addEventListener("keydown", (event) => event.key === "Enter" && event.preventDefault());
$("watch").addEventListener("click", animatePlay);
$("undo").addEventListener("click", editor.undo);
$("reset-all").addEventListener("click", () => commitEdits({}));

selectNode(selectedId);
commitEdits(edits, false);
