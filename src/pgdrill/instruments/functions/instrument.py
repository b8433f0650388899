"""What the registry knows of this instrument."""

from pgdrill.instruments.base import Instrument
from pgdrill.instruments.functions.readings import FunctionCalls
from pgdrill.instruments.functions.summary import FUNCTIONS
from pgdrill.instruments.functions.tables import function_sections

# Its windows depend on `--probe`, so they come from `function_windows` and not from a pass.
INSTRUMENT = Instrument(readings=(FunctionCalls,), parts=(FUNCTIONS,), sections=function_sections)
