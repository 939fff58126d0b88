from .analysis import Analysis as Analysis
from .analysis import analyse as analyse
from .findings import Findings as Findings
from .participant_draws import draw_columns as draw_columns
from .participant_draws import draw_rows as draw_rows
from .result_tables import tables as tables
from .samples import Sample as Sample
from .samples import read_sample as read_sample
