"""What the registry knows of this instrument."""

from pgdrill.instruments.base import Instrument
from pgdrill.instruments.traffic.readings import Deliveries, Reactions, Traffic

# Its probes stay attached between the windows of an attach, so it has no pass.
INSTRUMENT = Instrument(readings=(Traffic, Deliveries, Reactions))
