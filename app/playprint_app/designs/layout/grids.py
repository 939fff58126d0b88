"""The layouts of grid boards: as cells, or as a route from a start to a finish."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import ClassVar

from playprint.environment.boards import Board
from playprint.environment.grid import OFFSETS, BlockedMoves
from playprint.environment.transitions import Action, compute_distances
from playprint_app.designs.layout.elements import (
    NODE_WIDTH,
    PIE_NODE_HEIGHT,
    BoardDrawing,
    NodeDrawing,
    Point,
    ViewBox,
    compute_node_height,
    format_point,
    format_probability,
    label_outcomes,
)

CELL_GAP = 8
SLIP_HEIGHT = 24
ROUTE_GAP = 30
LANE_GAP = 12
# The widths before the first and after the last column of a route's cells.
START_WIDTH = 66
FINISH_WIDTH = 36
START_X = 22
ROUTE_HEADER_HEIGHT = 46


@dataclass(frozen=True, eq=False)
class GridDrawing(BoardDrawing):
    """Cells in rows and columns. `walls` have no outcomes."""

    kind: ClassVar[str] = "grid"

    rows: int
    cols: int
    walls: tuple[NodeDrawing, ...]

    @property
    def marks_coins(self) -> bool:
        return all(node.is_coin or len(node.outcomes) == 1 for node in self.nodes)

    @property
    def cells(self) -> list[NodeDrawing]:
        """The nodes and the walls, row by row from the bottom left."""
        return sorted([*self.nodes, *self.walls], key=lambda cell: cell.location)

    def get_corner_radius(self, node: NodeDrawing) -> int:
        return 14

    def list_cards(self) -> list[Action]:
        """Return the actions that the start offers, in the order of a gamble's cards."""
        return sort_actions(self.table.topology.get_options(self.table.topology.start))

    def format_action_path(self, node: int, action: Action) -> str:
        """Return an arrow in the direction of `action`, or a ring if it has none."""
        centre, direction = self.nodes[node].centre, complex(*OFFSETS[action][::-1]).conjugate()
        if not direction:
            return f"M{format_point(centre - 13)}a13 13 0 1 0 26 0a13 13 0 1 0-26 0"
        offsets = 8, 38, 27 + 11j, 38, 27 - 11j
        points = (format_point(centre + offset * direction / abs(direction)) for offset in offsets)
        return "M{}L{}M{}L{}L{}".format(*points)


@dataclass(frozen=True, eq=False)
class RouteDrawing(GridDrawing):
    """A grid for which `is_route` holds. Its start is a point, because it never pays."""

    kind: ClassVar[str] = "route"

    @property
    def marks_coins(self) -> bool:
        return False

    @property
    def finish_x(self) -> int:
        return self.view_box.width - FINISH_WIDTH + 14

    @property
    def finish_height(self) -> int:
        return self.view_box.height - ROUTE_HEADER_HEIGHT - LANE_GAP

    def get_corner_radius(self, node: NodeDrawing) -> int:
        return {1: NODE_WIDTH // 2, 2: 30}.get(len(node.outcomes), 14)

    def format_link(self, start: Point, end: Point) -> str:
        if start.imag == end.imag:
            return f"H{end.real:z.0f}"
        offset = (end - start).real * 0.4
        return "C" + " ".join(map(format_point, (start + offset, end - offset, end)))

    def find_reachable(self, node: NodeDrawing) -> dict[int, NodeDrawing]:
        """Return `node` and the nodes that play can reach from it, by index."""
        topology = self.table.topology
        return {
            i: self.nodes[i] for i in compute_distances(topology, topology.nodes[node.location])
        }

    def format_roads(self, node: NodeDrawing) -> str:
        """Return the SVG path of all ways from `node` to the finish."""
        reachable = self.find_reachable(node)
        last = (cell for cell in reachable.values() if cell.location[1] == self.cols)
        exits = (f"M{format_point(cell.centre)}H{self.finish_x}" for cell in last)
        return self.format_links(reachable) + "".join(exits)


def sort_actions(actions: Iterable[Action]) -> list[Action]:
    """Order `actions` from left to right, then with the one that stays first, then from the top."""
    return sorted(actions, key=lambda a: (OFFSETS[a][1], any(OFFSETS[a]), -OFFSETS[a][0]))


def is_route(board: Board, blocked_moves: BlockedMoves) -> bool:
    """Return whether every move certainly advances one column, from the first to the last."""
    topology = board.get_topology(blocked_moves)
    return board.moves == board.cols - 1 and all(
        topology.locations[target][1] == distance + 2 == topology.locations[node][1] + 1
        for node, distance in topology.distances.items()
        if distance < board.moves
        for target in topology.successors[node]
    )


def is_gamble(board: Board, blocked_moves: BlockedMoves) -> bool:
    """Return whether `board` is a single choice among cells, with no slip and no blocked move."""
    if board.moves > 1:
        return False
    table = board.compile_transitions(blocked_moves)
    targets = table.topology.get_options(table.topology.start).values()
    is_choice = len(set(targets)) == len(targets) > 1
    has_slip = table.slip_probabilities[table.topology.start] > 0
    is_pair = (board.rows, board.cols) == (1, 2)
    return is_choice and not has_slip and (is_pair or is_route(board, blocked_moves))


def draw_grid(board: Board, scale: float, blocked_moves: BlockedMoves) -> GridDrawing:
    """Lay out `board` as cells. `scale` is the absolute payoff with the darkest shade."""
    table = board.compile_transitions(blocked_moves)
    contents = list(zip(board.lotteries, table.slip_probabilities, strict=True))
    has_only_coins = all(lottery.is_sure or lottery.is_fair_coin for lottery in board.lotteries)
    heights = (compute_node_height(lottery, NODE_WIDTH, False) for lottery in board.lotteries)
    height = NODE_WIDTH if has_only_coins else max(heights)
    height += SLIP_HEIGHT * any(slip and not lottery.is_sure for lottery, slip in contents)

    def create_cell(row: int, col: int) -> NodeDrawing:
        x, y = (col - 1) * (NODE_WIDTH + CELL_GAP), (board.rows - row) * (height + CELL_GAP)
        return NodeDrawing(
            (row, col), x, y, height, complex(x + NODE_WIDTH / 2, y + height / 2), ()
        )

    nodes = tuple(
        create_cell(*location)._replace(
            outcomes=label_outcomes(lottery, scale), slip=format_probability(slip) if slip else None
        )
        for location, (lottery, slip) in zip(table.topology.locations, contents, strict=True)
    )
    size = board.cols * (NODE_WIDTH + CELL_GAP), board.rows * (height + CELL_GAP)
    return GridDrawing(
        table,
        nodes,
        ViewBox(-CELL_GAP // 2, -CELL_GAP // 2, *size),
        is_gamble(board, blocked_moves),
        board.rows,
        board.cols,
        walls=tuple(create_cell(*location) for location in board.walls),
    )


def draw_route(board: Board, scale: float, blocked_moves: BlockedMoves) -> RouteDrawing:
    """Lay out `board`, for which `is_route` holds. The arguments are those of `draw_grid`."""
    grid = draw_grid(board, scale, blocked_moves)
    heights = [compute_node_height(lottery, NODE_WIDTH, True) for lottery in board.lotteries]
    # Boards with and without lotteries are equally high, so the controls below them stay in place.
    lane_height = max(PIE_NODE_HEIGHT, *heights) + LANE_GAP

    def move_cell(cell: NodeDrawing, height: int) -> NodeDrawing:
        row, col = cell.location
        x = START_WIDTH + (col - 2) * (NODE_WIDTH + ROUTE_GAP)
        y = (board.rows - row) * lane_height + (lane_height - LANE_GAP) // 2
        if col == 1:  # the token stands on the middle of a node's top edge
            x = START_X - NODE_WIDTH // 2
            return cell._replace(x=x, y=y, height=0, centre=complex(START_X, y))
        centre = complex(x + NODE_WIDTH / 2, y)
        return cell._replace(x=x, y=y - height // 2, height=height, centre=centre)

    width = START_WIDTH + board.moves * (NODE_WIDTH + ROUTE_GAP) - ROUTE_GAP + FINISH_WIDTH
    return RouteDrawing(
        grid.table,
        tuple(map(move_cell, grid.nodes, heights, strict=True)),
        ViewBox(0, -ROUTE_HEADER_HEIGHT, width, board.rows * lane_height + ROUTE_HEADER_HEIGHT),
        grid.is_gamble,
        board.rows,
        board.cols,
        grid.walls,
    )
