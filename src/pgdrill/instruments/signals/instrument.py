"""What the registry knows of this instrument."""

from pgdrill.capture.window import Window
from pgdrill.instruments.base import Instrument, Pass
from pgdrill.instruments.signals.readings import Signals
from pgdrill.instruments.signals.recorder import SignalCounter
from pgdrill.instruments.signals.summary import signal_gaps

_PASS = Pass("signals", (Window("signals", (SignalCounter,), counts_only=True),))
INSTRUMENT = Instrument(readings=(Signals,), passes=(_PASS,), gaps=signal_gaps)
