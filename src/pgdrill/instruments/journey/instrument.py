"""What the registry knows of this instrument."""

from pgdrill.capture.window import Window
from pgdrill.instruments.base import Instrument, Pass
from pgdrill.instruments.journey.readings import Journeys
from pgdrill.instruments.journey.recorder import JourneyTracer
from pgdrill.instruments.journey.summary import JOURNEY, journey_warnings
from pgdrill.instruments.journey.tables import journey_sections

_WINDOW = Window("journey", (JourneyTracer,), needs_receipts=True)
_PASS = Pass("journey", (_WINDOW,), live_cost="stops at every commit and delivery")
INSTRUMENT = Instrument(
    readings=(Journeys,), passes=(_PASS,), parts=(JOURNEY,), warnings=journey_warnings, sections=journey_sections
)
