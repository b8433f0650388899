"""What the registry knows of this instrument."""

from pgdrill.instruments.base import Instrument
from pgdrill.instruments.sources.readings import Senders

# Its recorder runs throughout an attach or a watch, so it has no pass.
INSTRUMENT = Instrument(readings=(Senders,))
