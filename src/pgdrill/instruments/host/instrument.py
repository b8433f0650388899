"""What the registry knows of this instrument."""

from pgdrill.instruments.base import Instrument
from pgdrill.instruments.host.summary import HOST_SHARES

INSTRUMENT = Instrument(parts=(HOST_SHARES,))
