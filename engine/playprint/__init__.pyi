from .boards import Board as Board
from .boards import Move as Move
from .designs import Design as Design
from .errors import InputError as InputError
