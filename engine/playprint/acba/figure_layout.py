"""The layout of program trees and dendrograms, which the templates render as SVG."""

from dataclasses import dataclass

from scipy.cluster.hierarchy import leaves_list

from playprint.acba.kernels import Floats
from playprint.acba.programs import Program

_GLYPHS = {"*": "×", "/": "÷", "-": "−", "?": "if"}
_CHARACTER_WIDTH, _LEVEL_HEIGHT = 7.4, 44


@dataclass(frozen=True)
class TreeNode:
    """A node's label, its CSS class as `kind`, and its centre and width in SVG units."""

    label: str
    kind: str
    x: float
    y: float
    width: float
    children: list[TreeNode]


def compute_tree_layout(program: Program) -> tuple[TreeNode, float, float]:
    """Lay out `program` with its leaves side by side and each parent centred above its children.

    Returns:
        The root, and the width and height of the figure.
    """
    right, bottom = 2.0, 0.0

    def build_node(node: Program, depth: int) -> TreeNode:
        nonlocal right, bottom
        children = [build_node(child, depth + 1) for child in node.children]
        label = _GLYPHS.get(str(node.symbol), str(node.symbol)) if children else node.text
        width, y = round(max(28, 16 + _CHARACTER_WIDTH * len(label))), 15 + depth * _LEVEL_HEIGHT
        if children:
            x = (children[0].x + children[-1].x) / 2
            return TreeNode(label, "function", x, y, width, children)
        right, bottom = right + width + 10, max(bottom, y + 15)
        kind = "variable" if node.variables else "constant"
        return TreeNode(label, kind, right - 10 - width / 2, y, width, [])

    root = build_node(program, 0)
    return root, right - 8, bottom


def compute_dendrogram_layout(
    merges: Floats, width: float, row_height: float
) -> tuple[list[int], str]:
    """Lay out a dendrogram with its root at the left.

    Args:
        merges: SciPy's linkage matrix, of shape (leaves - 1, 4).
        width: The x coordinate of the leaves.
        row_height: The vertical distance between leaves.

    Returns:
        The leaf indices from top to bottom, and the SVG path.
    """
    order = leaves_list(merges).tolist()
    points = {leaf: (width, (row + 0.5) * row_height) for row, leaf in enumerate(order)}
    path, max_height = [], merges[:, 2].max() or 1
    for node, (first, second, height, _) in enumerate(merges, start=len(order)):
        (x1, y1), (x2, y2) = points[int(first)], points[int(second)]
        x = width - (width - 2) * height / max_height
        path.append(f"M{x1:.1f} {y1:.1f}H{x:.1f}V{y2:.1f}H{x2:.1f}")
        points[node] = (x, (y1 + y2) / 2)
    return order, "".join(path)
