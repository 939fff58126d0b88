// The controls of the board editor for the selected cell or state, and for the board's rules.
// They read and change the edits of designs/edits.py through the `editor` object of editor.js.
const $ = (id) => document.getElementById(id);
const settings = JSON.parse($("inspector").dataset.settings);
const PAYOFF_LIMITS = { min: -settings.maxPayoff, max: settings.maxPayoff, step: 1 };

const roundDecimal = (number) => Number(number.toFixed(10));
const sumProbabilities = (outcomes) => roundDecimal(outcomes.reduce((sum, { probability }) => sum + probability, 0));

function createElement(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.flat().filter(Boolean));
  return element;
}

const createGroup = (className, ...children) => createElement("div", { className }, ...children);
const createButton = (id, text, onclick, properties = {}) =>
  createElement("button", { id, type: "button", onclick, ...properties }, text);
const createRemoveButton = (id, ariaLabel, onclick) => createButton(id, "×", onclick, { ariaLabel, className: "quiet" });
const createField = (label, control, content = control) =>
  createGroup("stack tighter", createElement("label", { htmlFor: control.id }, label), content);

function createCheckbox(id, label, checked, onchange, disabled = false) {
  return createElement("label", { className: "check" }, createElement("input", { id, type: "checkbox", checked, disabled, onchange }), label);
}

// Converts between a payoff as a design file states it and a list of {payoff, probability}.
function listOutcomes(cell) {
  if (typeof cell === "number") return [{ payoff: cell, probability: 1 }];
  const { payoffs = cell, probabilities = [0.5, 0.5] } = cell;
  return payoffs.map((payoff, index) => ({ payoff, probability: probabilities[index] }));
}

function buildCell(outcomes) {
  const payoffs = outcomes.map(({ payoff }) => payoff);
  if (outcomes.length === 1) return payoffs[0];
  return isCoin(outcomes) ? payoffs : { payoffs, probabilities: outcomes.map(({ probability }) => probability) };
}

// Edits refer to a state by `state`, also after it has been given another `name`.
const getStateName = ({ state, name }) => name ?? state;

const isCoin = (outcomes) => outcomes.length === 2 && outcomes[0].probability === 0.5;

export class Inspector {
  constructor(editor) {
    this.editor = editor;
  }

  // Keeps the existing controls, and so the focus and the caret, unless their structure has changed.
  render() {
    const describe = (root) => root.textContent + [...root.querySelectorAll("[id]")].map(({ id }) => id);
    const focusedId = document.activeElement.id;
    const [node, rules] = [this.editor.getNode(), this.editor.getRules()];
    const contents = { "node-controls": this.createNodeControls(node, rules), "rule-controls": this.createRuleControls(node, rules) };
    for (const [id, children] of Object.entries(contents)) {
      const rendered = createGroup("", children);
      if (describe(rendered) !== describe($(id))) {
        const hadFocus = $(id).contains(document.activeElement);
        $(id).replaceChildren(...rendered.children);
        if (hadFocus) ($(focusedId) ?? $(id).querySelector("input:enabled")).focus();
        continue;
      }
      for (const { id, value, checked, disabled, min, max } of rendered.querySelectorAll("input, select, button")) {
        if ($(id) !== this.typedInput && id !== "new-state") Object.assign($(id), { value, checked, disabled }, max && { min, max });
      }
    }
  }

  showInputError(message) {
    Object.assign($("input-error"), { textContent: message, hidden: !message });
  }

  // Applies each valid value as it is typed, as one undo step. An invalid one restores the earlier value.
  createInput(properties, getErrorMessage, setValue) {
    const input = createElement("input", { required: true, autocomplete: "off", ...properties });
    input.oninput = () => {
      if (this.typedInput === input && this.isTypedValueApplied) this.editor.undo();
      this.typedInput = input;
      this.isTypedValueApplied = input.validity.valid;
      this.showInputError(input.validity.rangeOverflow || input.validity.rangeUnderflow ? getErrorMessage(input) : "");
      if (input.validity.valid) setValue(input.type === "number" ? input.valueAsNumber : input.value.trim().normalize());
    };
    input.onblur = () => {
      if (this.typedInput !== input) return;
      if (!input.validity.valid) this.showInputError(getErrorMessage(input));
      this.typedInput = null;
      setTimeout(() => this.render()); // after the focus has moved
    };
    input.addEventListener("keydown", ({ key }) => (key === "Enter" || key === "Escape") && this.editor.focusNode());
    return input;
  }

  createStepper(id, label, value, { min, max, step, isWhole, disabled = false }, setValue) {
    const getErrorMessage = ({ min, max }) => `${label} was not changed: enter a ${isWhole ? "whole " : ""}number from ${min} to ${max}.`;
    const properties = { id, type: "number", step: isWhole ? 1 : "any", min, max, value, disabled };
    const input = this.createInput(properties, getErrorMessage, setValue);
    const createStepButton = (text, name, offset) => {
      const onclick = () => setValue(Math.min(input.max, Math.max(input.min, roundDecimal((input.valueAsNumber || 0) + offset))));
      return createButton(`${id}-${name}`, text, onclick, { ariaLabel: `${name}: ${label}`, disabled });
    };
    const content = createGroup("stepper", createStepButton("−", "Lower", -step), input, createStepButton("+", "Raise", step));
    return createField(label, input, content);
  }

  // Renders a distribution whose last probability is the remainder. `update(change)` calls `change` on a
  // copy of the current outcomes and stores it.
  createDistribution(id, outcomes, update, createValueField, getNewValue, addLabel) {
    const updateBalanced = (change) =>
      update((outcomes) => {
        change(outcomes);
        outcomes.at(-1).probability = Math.max(0, roundDecimal(1 - sumProbabilities(outcomes.slice(0, -1))));
      });
    const rows = outcomes.map((outcome, index) => {
      const disabled = index === outcomes.length - 1;
      const max = roundDecimal(100 * (disabled ? 1 : outcome.probability + outcomes.at(-1).probability));
      const setPercent = (percent) => updateBalanced((outcomes) => (outcomes[index].probability = roundDecimal(percent / 100)));
      const percent = roundDecimal(100 * outcome.probability);
      return createGroup("outcome", createValueField(outcome, index), outcomes.length > 1 && [
        this.createStepper(`${id}-probability-${index}`, `Chance ${index + 1}, %`, percent, { min: 0, max, step: 10, disabled }, setPercent),
        createRemoveButton(`${id}-remove-${index}`, `Remove outcome ${index + 1}`, () => updateBalanced((outcomes) => outcomes.splice(index, 1))),
      ]);
    });
    const addOutcome = () =>
      updateBalanced((outcomes) => {
        outcomes.at(-1).probability /= 2;
        outcomes.push(getNewValue(outcomes));
      });
    const disabled = outcomes.length >= settings.maxOutcomes;
    return [...rows, createGroup("actions", createButton(`${id}-add`, addLabel, addOutcome, { disabled }))];
  }

  updateOutcomes(change) {
    this.editor.updateNode((node) => {
      const outcomes = listOutcomes(node.payoff);
      change(outcomes);
      node.payoff = buildCell(outcomes);
    });
  }

  toggleCoin() {
    this.editor.updateNode((node) => {
      const outcomes = listOutcomes(node.payoff ?? 0);
      const [first, second = -first || 1] = outcomes.map(({ payoff }) => payoff);
      node.payoff = isCoin(outcomes) ? first : [first, second];
    });
  }

  toggleLock() {
    this.editor.updateNode((node) => (node.locked = !node.locked));
  }

  toggleWall() {
    this.editor.updateNode((node) => Object.assign(node, { payoff: node.payoff === null ? 0 : null, locked: false }));
  }

  createNodeControls(node, rules) {
    const [isState, isWall] = ["state" in node, node.payoff === null];
    const getStart = ({ state, row, col }) => state ?? [row, col];
    const isStart = `${getStart(node)}` === `${rules.start}`;
    const setStart = () => this.editor.updateRules((rules) => (rules.start = getStart(this.editor.getNode())));
    const header = createGroup(
      "spread",
      createElement("h3", { id: "node-name" }, isState ? `State ${getStateName(node)}` : `Row ${node.row}, column ${node.col}`),
      createGroup(
        "switches",
        createCheckbox("coin", "Coin", !isWall && isCoin(listOutcomes(node.payoff)), () => this.toggleCoin(), isWall),
        !isState && createCheckbox("wall", "Wall", isWall, () => this.toggleWall(), isStart && !isWall),
        createCheckbox("start", "Start", isStart, setStart, isStart || isWall),
        createCheckbox("locked", "Locked", node.locked, () => this.toggleLock(), isWall),
      ),
    );
    if (isWall) return [header];
    const createPayoffField = ({ payoff }, index) => {
      const setPayoff = (value) => this.updateOutcomes((outcomes) => (outcomes[index].payoff = value));
      return this.createStepper(index ? `payoff-${index}` : "payoff", index ? `Payoff ${index + 1}` : "Payoff", payoff, PAYOFF_LIMITS, setPayoff);
    };
    const getNewPayoff = (outcomes) => ({ payoff: Math.max(PAYOFF_LIMITS.min, Math.min(...outcomes.map(({ payoff }) => payoff)) - 1) });
    const update = (change) => this.updateOutcomes(change);
    const payoffs = this.createDistribution("payoffs", listOutcomes(node.payoff), update, createPayoffField, getNewPayoff, "Add a payoff");
    if (!isState) return [header, ...payoffs, ...this.createSlipControls(node, rules)];
    return [header, this.createStateNameControls(node), ...payoffs, ...this.createStateControls(node, isStart)];
  }

  // The name is applied when the field is left, because a prefix of it may be another state's name.
  createStateNameControls(node) {
    const input = createElement("input", { id: "state-name", value: getStateName(node), autocomplete: "off" });
    input.oninput = () => (this.typedInput = input);
    input.onchange = () => {
      this.typedInput = null;
      const name = input.value.trim().normalize();
      const isUnchanged = name === getStateName(this.editor.getNode());
      if (isUnchanged || !this.validateStateName(name)) return this.render();
      this.editor.updateNode((node) => (node.name = name));
    };
    return createGroup("outcome", createField("State name", input));
  }

  // Shows an error unless `name` is non-empty and unused, and returns whether it is.
  validateStateName(name) {
    const isValid = name && !this.editor.listNodes().map(getStateName).includes(name);
    this.showInputError(isValid ? "" : "A state needs a name that no other state has.");
    return isValid;
  }

  createSlipControls({ row, col, slip }, rules) {
    const [rowOffset, colOffset] = new Map(settings.offsets).get(settings.slippingAction);
    if (!rules.actions.includes(settings.slippingAction) || !$(`cell-${row + rowOffset}-${col + colOffset}`)) return [];
    const setSlip = (percent) => this.editor.updateNode((node) => (node.slip = roundDecimal(percent / 100)));
    return [createGroup("outcome", this.createStepper("slip", "Slip, %", roundDecimal(100 * slip), { min: 0, max: 100, step: 10 }, setSlip))];
  }

  createStateControls({ actions, position, is_removed }, isStart) {
    const addAction = () =>
      this.editor.updateNode(({ state, actions }) => {
        const names = this.editor.listNodes().flatMap((node) => node.actions.map(({ name }) => name));
        const candidates = [...names, ...Array.from({ length: actions.length + 1 }, (_, index) => `action ${index + 1}`)];
        const name = candidates.find((name) => !actions.some((action) => action.name === name));
        actions.push({ name, outcomes: [{ target: state, probability: 1 }] });
      });
    const createCoordinateField = (value, axis) => {
      const setCoordinate = (value) => this.editor.updateNode((node) => (node.position[axis] = value));
      return this.createStepper(`position-${axis}`, `Position, ${"xy"[axis]}`, value, PAYOFF_LIMITS, setCoordinate);
    };
    const removeState = () => this.editor.updateNode((node) => (node.is_removed = !node.is_removed));
    return [
      position && createGroup("outcome", position.map(createCoordinateField)),
      ...actions.map((action, index) => this.createActionControls(action, index)),
      createGroup(
        "actions action-editor",
        createButton("add-action", "Add an action", addAction),
        createButton("remove-state", is_removed ? "Keep this state" : "Remove this state", removeState, { className: "danger", disabled: isStart }),
      ),
    ];
  }

  createActionControls({ name, outcomes }, actionIndex) {
    const id = `action-${actionIndex}`;
    const updateAction = (change) => this.editor.updateNode((node) => change(node.actions[actionIndex]));
    const update = (change) => updateAction((action) => change(action.outcomes));
    const listNames = () => this.editor.listNodes().map(({ state }) => state);
    const createTargetField = ({ target }, index) => {
      const options = this.editor.listNodes().map((node) => new Option(getStateName(node), node.state, false, node.state === target));
      const onchange = ({ target: { value } }) => update((outcomes) => (outcomes[index].target = value));
      return createField(index ? "Or to" : "Leads to", createElement("select", { id: `${id}-target-${index}`, onchange }, options));
    };
    const getNewTarget = (outcomes) => ({ target: listNames().find((name) => !outcomes.some(({ target }) => target === name)) ?? outcomes[0].target });
    const setName = (name) => updateAction((action) => (action.name = name));
    const nameInput = this.createInput({ id, value: name, pattern: ".*\\S.*" }, () => "An action needs a name.", setName);
    const removeAction = () => this.editor.updateNode((node) => node.actions.splice(actionIndex, 1));
    return createElement(
      "div",
      { className: "action-editor stack tight", role: "group", ariaLabel: `Action ${actionIndex + 1}` },
      createGroup("outcome", createField("Action", nameInput), createRemoveButton(`${id}-remove`, "Remove this action", removeAction)),
      this.createDistribution(id, outcomes, update, createTargetField, getNewTarget, "Add a next state"),
    );
  }

  createRuleControls(node, rules) {
    const setMoves = (moves) => this.editor.updateRules((rules) => (rules.moves = moves));
    const moves = this.createStepper("moves", "Moves", rules.moves, { min: 1, max: settings.maxMoves, step: 1, isWhole: true }, setMoves);
    if ("state" in node) return [createGroup("outcome", moves), this.createNewStateControls()];
    return [createGroup("outcome", moves), this.createSizeControls(rules), this.createActionChoices(rules)];
  }

  createSizeControls({ size, start }) {
    const steppers = ["Rows", "Columns"].map((label, axis) => {
      const limits = { min: start[axis], max: Math.floor(settings.maxCells / size[1 - axis]), step: 1, isWhole: true };
      return this.createStepper(`size-${axis}`, label, size[axis], limits, (length) => this.editor.resizeGrid(axis, length));
    });
    return createGroup("outcome", steppers);
  }

  createActionChoices({ actions }) {
    const allActions = settings.offsets.map(([action]) => action);
    const toggleAction = (toggled) =>
      this.editor.updateRules((rules) => (rules.actions = allActions.filter((action) => rules.actions.includes(action) !== (action === toggled))));
    const checkboxes = settings.offsets
      .toSorted(([, [rowA, colA]], [, [rowB, colB]]) => rowB - rowA || colA - colB)
      .map(([action]) => {
        const isChosen = actions.includes(action);
        return createCheckbox(`offers-${action}`, action.replace("_", " "), isChosen, () => toggleAction(action), isChosen && actions.length === 1);
      });
    return createElement("fieldset", {}, createElement("legend", {}, "Actions"), createGroup("action-choices", checkboxes));
  }

  // A new state leads back to the start, so that it is not a dead end.
  createNewStateControls() {
    const input = createElement("input", { id: "new-state", autocomplete: "off" });
    const addState = () => {
      const [name, nodes, { board, start }] = [input.value.trim().normalize(), this.editor.listNodes(), this.editor.getRules()];
      if (!this.validateStateName(name)) return;
      // A renamed state keeps its earlier name as its `state`.
      const state = nodes.some((node) => node.state === name) ? `state ${Date.now()}` : name;
      const [firstAction] = nodes.flatMap((node) => node.actions);
      const getExtent = (axis) => nodes.map(({ position }) => position[axis]).sort((a, b) => a - b);
      const xs = nodes[0].position && getExtent(0);
      const position = xs && [roundDecimal(xs.at(-1) + ((xs.at(-1) - xs[0]) / 2 || 1)), getExtent(1)[0]];
      const actions = [{ name: firstAction.name, outcomes: [{ target: start, probability: 1 }] }];
      this.editor.addState({ board, state, name, payoff: 0, actions, position, locked: false });
    };
    input.addEventListener("keydown", ({ key }) => key === "Enter" && addState());
    return createGroup("outcome", createField("Name of a new state", input), createGroup("", createButton("add-state", "Add a state", addState)));
  }
}
