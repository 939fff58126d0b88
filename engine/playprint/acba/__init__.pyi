from .programs import Program as Program
from .programs import parse as parse
