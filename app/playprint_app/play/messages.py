"""The messages shown to players. Field names are the wording keys that a study can override."""

from playprint.designs import Design
from playprint.players.catalog import TRAITS
from playprint.players.configuration import Model
from playprint.players.labels import format_trait_label
from playprint_app.designs.layout.elements import NodeDrawing, format_probability
from playprint_app.i18n.texts import Texts
from playprint_app.play.rules import get_applicable_rules, list_grid_actions
from playprint_app.web.formatting import format_number


class PlayTexts(Texts, frozen=True):
    """The messages of the board, its controls and its rules."""

    stay: str = "Stay"
    right: str = "Right"
    up: str = "Up"
    board_count: str = "Board $number of $total"
    choice_count: str = "Choice $number of $total"
    moves_left: str = "Moves left: $number"
    move_number: str = "Move $number"
    choose: str = "Which do you prefer?"
    for_sure: str = "for sure"
    even_chance: str = "50% chance"
    your_move: str = "Choose a move."
    received: str = "You got $payoff."
    coin_landed: str = "The coin gave you $payoff."
    slipped: str = "You slipped and stayed where you were."
    last_choice: str = "Last choice: $outcome"
    new_board: str = "Here is a new board."
    finished: str = "All done. Thank you for playing."
    retrying: str = "No connection. Keep this page open: it will go on by itself."
    retrying_server: str = (
        "The server has a problem. Keep this page open: it will keep trying. If this goes on, "
        "please tell the researchers."
    )
    board: str = "The board"
    position: str = "You are on row $row, column $col."
    row: str = "Row $row"
    column: str = "Column $col"
    coin: str = "a coin: $first or $second"
    slip: str = "slip"
    how_to_play: str = "How to play"
    rule_moves: str = (
        "You start at the bottom left. With each move you stay, or go to the next cell right or "
        "up; you can never go back. After every move you get the points of the cell you are then "
        "on, also when you stay."
    )
    rule_coins: str = (
        "A cell marked ½ is a fair coin: each time, you get one of its two numbers, with a 50% "
        "chance of each."
    )
    rule_slips: str = (
        "A cell marked “slip” is slippery: moving right from it fails with the chance shown. You "
        "then stay, and get that cell's points."
    )
    rule_gambles: str = "Pick the card you prefer. A card with two numbers is a fair coin flip."
    rule_path: str = (
        "You start at the left. With each move you stay, or go to the next cell on the right; you "
        "can never go back. After every move you get the points of the cell you are then on, also "
        "when you stay."
    )
    rule_grid: str = (
        "The frame shows where you are. The moves are: $actions. After every move you get the "
        "points of the cell you are then on."
    )
    rule_stay: str = "If you stay, you get your cell's points again."
    rule_walls: str = "A striped cell is a wall. You cannot enter it."
    rule_blocked: str = (
        "A move into a wall or off the board leaves you where you are, and you get that cell's "
        "points again."
    )
    rule_route: str = (
        "You travel from the start to the finish, one column with each move, along the lines. "
        "You get the points of each cell that you land on."
    )
    rule_graph: str = (
        "The marker shows where you are. Each move follows an arrow, and you get the points of "
        "the place where you land. Point at a place, or tap it, to see all of its arrows."
    )
    rule_transitions: str = (
        "Some moves can end in several places. An arrow's percentage is the chance that the move "
        "goes that way; an arrow without one is certain."
    )
    rule_lotteries: str = (
        "Where you see several numbers together, you get one of them, drawn anew each time. Its "
        "percentage, and its share of the circle or bar, show its chance."
    )
    rule_cards: str = (
        "Pick the card you prefer. A card with several numbers pays one of them, with the chance "
        "shown."
    )
    left: str = "Left"
    down: str = "Down"
    up_right: str = "Up right"
    down_right: str = "Down right"
    up_left: str = "Up left"
    down_left: str = "Down left"
    lane_up: str = "Up"
    lane_straight: str = "Straight"
    lane_down: str = "Down"
    route_start: str = "Start"
    route_finish: str = "Finish"
    wall: str = "wall"
    probability: str = "$percent chance"
    lottery_outcome: str = "$payoff with $percent"
    alternatives: str = "$first or $second"
    lottery_drawn: str = "The draw gave you $payoff."
    state_position: str = "You are at $state."
    sure_transition: str = "to $state ($payoff)"
    stochastic_transition: str = "$percent to $state ($payoff)"
    all_states: str = "All places and moves"
    rule_hidden: str = (
        "Where chance picks one of several numbers, you see which one you got only at the very "
        "end. It counts all the same."
    )
    outcome_hidden: str = "You will see the result at the end."
    draw_follows: str = "The move that decides your bonus is drawn after the last step."
    drawn_move: str = "One of your moves, drawn at random"
    all_outcomes: str = "The results of all your moves"

    def format_payoffs(self, node: NodeDrawing) -> str:
        """Describe the payoffs of `node` with their probabilities, or that it is a wall."""
        payoffs = [outcome.text for outcome in node.outcomes]
        if len(payoffs) < 2:
            return payoffs[0] if payoffs else self.wall
        if node.is_coin:
            return self.format_message("coin", first=payoffs[0], second=payoffs[1])
        *others, last = (
            self.format_message("lottery_outcome", payoff=outcome.text, percent=outcome.percent)
            for outcome in node.outcomes
        )
        return self.format_message(
            "alternatives", first=self.locale.join_items(others), second=last
        )

    def format_transition(self, target: NodeDrawing, probability: float) -> str:
        """Describe the transition to the state `target`."""
        return self.format_message(
            "stochastic_transition" if probability < 1 else "sure_transition",
            percent=format_probability(probability),
            state=target.name,
            payoff=self.format_payoffs(target),
        )

    def format_rules(self, *designs: Design, hides_outcomes: bool = False) -> list[str]:
        """Return the message of each rule that `get_applicable_rules` finds for the arguments."""
        rules = get_applicable_rules(*designs, hides_outcomes=hides_outcomes)
        keys = [f"rule_{rule}" for rule in rules]
        # In version 0.1, `rule_moves` also described paths, so its translations still do.
        if self.is_reworded("rule_moves") and not self.is_reworded("rule_path"):
            keys = ["rule_moves" if key == "rule_path" else key for key in keys]
        actions = self.locale.join_items(map(self.format_message, list_grid_actions(*designs)))
        return [self.format_message(key, actions=actions) for key in dict.fromkeys(keys)]


class PosteriorTexts(Texts, frozen=True):
    """Posterior messages. `<trait>_low` and `<trait>_high` are for intervals below and above 1."""

    one_move_says: str = "What 1 move says"
    moves_say: str = "What $number moves say"
    no_moves: str = "No moves yet, so this is the prior."
    no_fit: str = "This play does not look like the model's players, so read nothing into it."
    no_leaning: str = (
        "No clear leaning so far: this could be someone who takes points at face value."
    )
    findings: str = "In this play, $findings."
    last_finding: str = "$others and $last"
    gain_curvature_low: str = "big gains count for less than their size"
    gain_curvature_high: str = "big gains count extra"
    loss_curvature_low: str = "big losses hurt less than their size"
    loss_curvature_high: str = "big losses hurt extra"
    loss_aversion_low: str = "gains outweigh equal losses"
    loss_aversion_high: str = "losses outweigh equal gains"
    probability_weighting_low: str = "small chances loom large"
    probability_weighting_high: str = "small chances are played down"
    about: str = "$trait is about $value"
    interval: str = "$low to $high"
    exact: str = "Exact posterior"
    trained: str = "Trained posterior"
    heat_map: str = "Heat map: $posterior"
    value_curve: str = "Value curve: $posterior"
    value_curve_caption: str = (
        "How much each payoff counts, with its 90% band. The dashed line takes points at face "
        "value."
    )
    last_change: str = (
        "Choosing $choice on move $number last moved an estimate: $trait, from $before to $after."
    )
    no_change: str = "No single choice has moved an estimate much yet."
    caveat: str = (
        "Means and 90% intervals under this game's model of players. Play without a warning does "
        "not prove the model right, and none of this is a diagnosis."
    )
    gain_curvature: str = TRAITS["gain_curvature"].label
    loss_curvature: str = TRAITS["loss_curvature"].label
    reference: str = TRAITS["reference"].label
    loss_aversion: str = TRAITS["loss_aversion"].label
    at_stake: str = "$trait at ±$stake [point|points]"
    probability_weighting: str = TRAITS["probability_weighting"].label
    noise: str = TRAITS["noise"].label
    discount: str = TRAITS["discount"].label
    lapse: str = TRAITS["lapse"].label
    stay_bias: str = TRAITS["stay_bias"].label
    risk_aversion: str = TRAITS["risk_aversion"].label
    variance_aversion: str = TRAITS["variance_aversion"].label
    depth: str = TRAITS["depth"].label

    def get_trait_label(self, model: Model, trait: str) -> str:
        """Return the wording for `trait`, or else the label of its spec in `model`."""
        if not self.has_trait_wording(model, trait):
            return format_trait_label(trait, model)
        label = self.format_message(trait)
        if trait != "loss_aversion":
            return label
        return self.format_message("at_stake", trait=label, stake=format_number(model.payoff_scale))

    def has_trait_wording(self, model: Model, trait: str) -> bool:
        """Return whether the key `trait` is for that parameter of `model`, and not a namesake."""
        field = PosteriorTexts.model_fields.get(trait)
        return field is not None and field.default == model.player.parameters[trait].label


class PlayerTexts(PlayTexts, PosteriorTexts, frozen=True):
    """All messages of a play page."""
